"""The dashboard's queries, as Grafana would send them."""

import json
from string import Template

from .tools import DEPLOY_DIRECTORY

DASHBOARD = json.loads((DEPLOY_DIRECTORY / "monitoring/dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"]}
CLEAN_TOPICS_TITLE = "Audited topics clean for seven days"


def expand_variables(query: str, job: str = "proxies") -> str:
    """Raises KeyError for a variable that is not listed here."""
    return Template(query).substitute({"job": job, "namespace": ".*", "__rate_interval": "1m"})


def get_clean_topics_query(job: str = "proxies") -> str:
    [target] = PANELS[CLEAN_TOPICS_TITLE]["targets"]
    return expand_variables(target["expr"], job)
