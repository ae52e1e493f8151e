"""The schema's history, run by neutron-db-manage.

The graph keeps the revision ids of release 29.0.0 and earlier, so that their
databases are recognised. A script that has been released is never changed.
"""

VERSION_TABLE = "alembic_version_vpnaas"
