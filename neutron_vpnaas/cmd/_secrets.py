"""The neutron-vpn-secrets command. It may run beside live servers."""

import sys

from neutron_lib import context
from oslo_config import cfg
from oslo_db import exception as db_errors
from oslo_db import options as db_options

from neutron_vpnaas.conf import server as options
from neutron_vpnaas.db import _reencryption
from neutron_vpnaas.db import _secrets

_ACTION = cfg.StrOpt(
    "action",
    positional=True,
    choices=("encrypt", "write-back"),
    help="With encrypt, all secrets go under the first of [vpnaas] "
    "secret_keys, and pre-shared keys too if encrypt_pre_shared_keys is on. "
    "With write-back, pre-shared keys are stored in clear again.",
)


def main() -> int:
    conf = cfg.CONF
    conf.register_cli_opt(_ACTION)
    conf.register_opts(db_options.database_opts, "database")
    options.register(conf)
    try:
        conf(sys.argv[1:], project="neutron")
    except cfg.Error as error:
        print(f"Nothing was changed: {error}", file=sys.stderr)
        return 1
    return run(conf.action)


def run(action: str) -> int:
    try:
        _check(action)
    except ValueError as error:
        print(f"Nothing was changed: {error}.", file=sys.stderr)
        return 1
    rows = lost = in_clear = 0
    try:
        for outcome in _reencryption.rewrite(
            context.Context(is_admin=True, overwrite=False),
            write_back=action == "write-back",
        ):
            rows += 1
            lost += len(outcome.lost)
            in_clear += outcome.in_clear
            for name in outcome.lost:
                print(
                    f"No key decrypts {name} of {outcome.kind} {outcome.id}.",
                    file=sys.stderr,
                )
    except db_errors.DBError as error:
        print(f"The database failed, so run again: {error}", file=sys.stderr)
        return 1
    print(f"Rows: {rows}. Lost secrets: {lost}. Keys in clear: {in_clear}.")
    if in_clear and action == "encrypt":
        print("They stay so while [vpnaas] encrypt_pre_shared_keys is off.")
    return 1 if lost else 0


def _check(action: str) -> None:
    _secrets.check_options()
    own = cfg.CONF.vpnaas
    if not cfg.CONF.database.connection:
        raise ValueError("[database] connection is not set")
    if not own.secret_keys:
        raise ValueError("[vpnaas] secret_keys is not set")
    if action == "write-back" and own.encrypt_pre_shared_keys:
        raise ValueError(
            "turn [vpnaas] encrypt_pre_shared_keys off first, and restart the "
            "servers, or they would encrypt keys again"
        )
