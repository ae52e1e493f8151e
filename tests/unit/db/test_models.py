import unittest

from neutron_lib.api.definitions import vpn
from neutron_lib.api.definitions import vpn_aes_ccm_gcm
from neutron_lib.db import model_base
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_vpnaas.db import models


class ModelsTest(unittest.TestCase):
    def test_repr_hides_the_key(self):
        connection = models.IPsecSiteConnection(id="one", psk="secret")
        self.assertEqual("<IPsecSiteConnection one>", repr(connection))

    def test_enums_hold_every_value_that_the_api_accepts(self):
        compared = set()
        for definition in (vpn, vpn_aes_ccm_gcm):
            for name, fields in definition.RESOURCE_ATTRIBUTE_MAP.items():
                table = model_base.BASEV2.metadata.tables[name]
                for field in fields.keys() & table.columns.keys():
                    kind = table.columns[field].type
                    if isinstance(kind, sa.Enum):
                        accepted = fields[field]["validate"]["type:values"]
                        self.assertLessEqual(set(accepted), set(kind.enums))
                        compared.update(accepted)
        self.assertLessEqual({"sha1", "3des", "aes-256-gcm-16"}, compared)

    def test_neutrons_models_do_not_load_ours(self):
        def ours(mapper):
            return mapper.class_.__module__ == models.__name__

        for mapper in model_base.BASEV2.registry.mappers:
            for relationship in mapper.relationships:
                self.assertEqual(
                    ours(mapper), ours(relationship.mapper), relationship
                )


class EndpointListTest(unittest.TestCase):
    def setUp(self):
        engine = sa.create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        models.VPNEndpointGroup.__table__.create(engine)
        models.VPNEndpoint.__table__.create(engine)
        self.session = self.enterContext(orm.Session(engine))

    def store(self, **positions):
        group = models.VPNEndpointGroup(
            endpoint_type="cidr",
            endpoints=[
                models.VPNEndpoint(endpoint=endpoint, position=position)
                for endpoint, position in positions.items()
            ],
        )
        self.session.add(group)
        self.session.commit()
        return group

    def test_order_is_as_typed(self):
        group = self.store(a=2, b=0, c=1)
        self.assertEqual(list("bca"), [e.endpoint for e in group.endpoints])

    def test_rows_of_earlier_releases_are_sorted(self):
        group = self.store(b=None, c=None, a=None)
        self.assertEqual(list("abc"), [e.endpoint for e in group.endpoints])

    def test_endpoints_go_with_their_group(self):
        self.session.delete(self.store(a=0))
        self.assertEqual([], self.session.query(models.VPNEndpoint).all())
