"""The tests of both databases, on SQLite."""

from tests.api import case
from tests.api.both_databases import generated
from tests.api.both_databases import listing
from tests.api.both_databases import storage


class GeneratedRequestTest(generated.Requests, case.L3TestCase):
    pass


class ListingTest(listing.Listing, case.L3TestCase):
    pass


class StorageTest(storage.Storage, case.L3TestCase):
    pass
