"""Each RPC payload, with its writer and its reader side by side."""

from neutron_vpnaas.wire.desired import Payload as Payload
from neutron_vpnaas.wire.desired import read_desired as read_desired
from neutron_vpnaas.wire.desired import was_up as was_up
from neutron_vpnaas.wire.desired import with_previous_key as with_previous_key
from neutron_vpnaas.wire.desired import write_connection as write_connection
from neutron_vpnaas.wire.desired import write_revision as write_revision
from neutron_vpnaas.wire.desired import write_service as write_service
from neutron_vpnaas.wire.diagnostics import TIME_FORMAT as TIME_FORMAT
from neutron_vpnaas.wire.diagnostics import (
    write_diagnostics as write_diagnostics,
)
from neutron_vpnaas.wire.status import read_claims as read_claims
from neutron_vpnaas.wire.status import read_generation as read_generation
from neutron_vpnaas.wire.status import read_reason as read_reason
from neutron_vpnaas.wire.status import read_reasons as read_reasons
from neutron_vpnaas.wire.status import read_statuses as read_statuses
from neutron_vpnaas.wire.status import read_tunnels as read_tunnels
from neutron_vpnaas.wire.status import write_reports as write_reports
from neutron_vpnaas.wire.transit import read_transit as read_transit
from neutron_vpnaas.wire.transit import read_wiring as read_wiring
from neutron_vpnaas.wire.transit import write_wiring as write_wiring
