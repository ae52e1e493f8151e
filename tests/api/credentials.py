"""What the tests of certificates, post-quantum keys and secrets share."""

from cryptography import fernet

from tests.api import route_based
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.harness.sites import CERTIFICATES
from tests.functional import pki

PPK = "a post-quantum key of at least 32 characters"
OLD, NEW = (fernet.Fernet.generate_key().decode() for _ in range(2))
DAY = 86400
ROOT = pki.authority("root")
INTERMEDIATE = pki.authority("intermediate", ROOT)
OWN = INTERMEDIATE.issue("gw.example.org", seconds=40 * DAY)
WITH_PPK = {"ppk": PPK, "ppk_id": "office"}


class Credentials(route_based.Routed):
    capabilities = (
        *route_based.ABLE,
        *("auth_mode=certificate", "ppk", "additional_key_exchange"),
    )

    def setUp(self):
        super().setUp()
        self.configure("vpnaas", secret_keys=[OLD])
        self.user.update(IKE_POLICIES, self.home.ike["id"], ike_version="v2")

    def upload(self, holder=OWN, api=None, **changes):
        fields = {
            "certificate": holder.chain,
            "private_key": holder.private_key,
        }
        return self.create(CERTIFICATES, api, **fields | changes)

    def with_certificates(self):
        return {
            "auth_mode": "certificate",
            "local_certificate_id": self.upload()["id"],
            "peer_ca_id": self.upload(ROOT, private_key=None)["id"],
            "local_id": "gw.example.org",
        }

    def connect_without_key(self, **changes):
        fields = self.connection_fields(**changes)
        del fields["psk"]
        return self.create(CONNECTIONS, **fields)
