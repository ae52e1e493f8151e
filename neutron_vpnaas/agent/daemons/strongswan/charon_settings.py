"""strongswan.conf, for both ways of driving charon."""

import grp
import os

from oslo_config import cfg

from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.strongswan import _plugins

_RED_HAT_AREA = "/etc/strongswan/strongswan.d"


class Settings:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._frame = templating.Template("charon.conf.j2")
        self._operators = templating.Template(
            "strongswan.conf.j2",
            "[strongswan] strongswan_config_template",
            conf.strongswan.strongswan_config_template,
        )

    def for_vici(self, config_area: str | None = None) -> str:
        return self._render(
            templating.NO_SERVICE,
            interface="vici",
            modular=False,
            config_area=config_area
            or self._conf.strongswan.default_config_area,
            # This group lets an agent without privileges use the socket.
            group=grp.getgrgid(os.getegid()).gr_name,
        )

    def for_new_vici_daemon(self) -> str:
        """Unlike a change of for_vici(), a change here restarts no daemon."""
        area = self._conf.strongswan.default_config_area
        is_red_hat = not os.path.exists(area) and os.path.isdir(_RED_HAT_AREA)
        text = self.for_vici(_RED_HAT_AREA if is_red_hat else area)
        return _plugins.with_optional(text)

    def for_stroke(
        self, service: templating.Variables, log: str, custom_conns: bool
    ) -> str:
        return self._render(
            service,
            interface="stroke",
            # The operator's files may need any of the host's plugins.
            modular=custom_conns or self._operators.is_custom,
            config_area="strongswan.d",
            log=log,
        )

    def _render(self, service: templating.Variables, **more: object) -> str:
        variables = {
            "vpnservice": service,
            "state_path": self._conf.state_path,
            "userspace_esp": self._conf.strongswan.esp == "userspace",
            "detailed_logging": self._conf.ipsec.enable_detailed_logging,
            **more,
        }
        text = self._frame.render(
            operators_settings=self._operators.render(**variables), **variables
        )
        return text if more["modular"] else _plugins.with_substitutes(text)
