"""The VPN section of the Guru Meditation report, which SIGUSR2 asks for."""

from oslo_reports import guru_meditation_report
from oslo_reports.models import with_default_views

from neutron_vpnaas.agent import runtime


def register(machinery: runtime.Runtime) -> None:
    guru_meditation_report.TextGuruMeditation.register_section(
        "VPN",
        lambda: with_default_views.ModelWithDefaultViews(machinery.describe()),
    )
