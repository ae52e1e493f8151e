"""Post-quantum pre-shared keys, and ML-KEM."""

from neutron_vpnaas import model
from tests.api import credentials
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.credentials import PPK
from tests.api.credentials import WITH_PPK
from tests.api.harness.upgrade_checks import problems


class PostQuantum(credentials.Credentials):
    def test_what_is_asked_for_reaches_the_agent_and_the_far_end(self):
        row = self.connect(**WITH_PPK)
        self.tamper("ipsec_site_connections", row["id"], strict=None)
        for collection, policy in (
            (IKE_POLICIES, self.home.ike),
            (IPSEC_POLICIES, self.home.ipsec),
        ):
            self.user.update(
                collection, policy["id"], additional_key_exchange="MLKEM768"
            )
        found = self.as_agent_reads(row)
        self.assertEqual(model.Ppk("office", PPK), found.ppk)
        self.assertEqual("mlkem768", found.ipsec.additional_key_exchange)
        self.assertTrue(found.strict)
        files = self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        for text in ("ppk_required = yes", "ke1_mlkem768", PPK.encode().hex()):
            self.assertIn(text, files["peer_config"]["swanctl"])
        for fact in ("ML-KEM", "post-quantum key"):
            self.assertIn(fact, problems()["VPN switch back"])
        self.edit(row, ppk=None, ppk_id=None)
        self.assertIsNone(self.as_agent_reads(row).ppk)

    def test_what_could_come_up_without_it_is_refused(self):
        ike, ipsec = self.home.ike["id"], self.home.ipsec["id"]
        ml_kem = {"additional_key_exchange": "mlkem768"}
        with self.refused(400, "HTTPBadRequest", "shorter than 32"):
            self.connect(ppk="short", ppk_id="office")
        with self.refused(400, "VPNInvalidField", "for ppk_id"):
            self.connect(ppk=PPK)
        row = self.connect(**WITH_PPK)
        with self.refused(400, "VPNCombinationNotSupported", "a ppk needs"):
            self.user.update(IKE_POLICIES, ike, ike_version="v1")
        with self.refused(
            400, "VPNCombinationNotSupported", "IKE policy needs"
        ):
            self.user.update(IPSEC_POLICIES, ipsec, **ml_kem)
        self.edit(row, ppk=None, ppk_id=None)
        with self.refused(400, "VPNCombinationNotSupported", "ike_version v2"):
            self.user.update(IKE_POLICIES, ike, ike_version="v1", **ml_kem)
        self.fetched()
        with self.refused(409, "VPNFeatureNotAvailable", "additional_key"):
            self.user.update(IKE_POLICIES, ike, **ml_kem)
        with self.refused(409, "VPNFeatureNotAvailable", "run ppk"):
            self.edit(row, **WITH_PPK)
