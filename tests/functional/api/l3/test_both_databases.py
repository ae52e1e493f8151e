"""The tests of both databases, on MariaDB."""

from tests.api.both_databases import generated
from tests.api.both_databases import listing
from tests.api.both_databases import resync
from tests.api.both_databases import storage
from tests.functional.api import case


class GeneratedRequestTest(generated.Requests, case.L3TestCase):
    pass


class ListingTest(listing.Listing, case.L3TestCase):
    pass


class StorageTest(storage.Storage, case.L3TestCase):
    pass


class ResyncTest(resync.Resync, case.L3TestCase):
    pass
