"""Log in to Horizon and print a page, or the reply to its form.

The arguments are Horizon's URL, a user, a password and the page's path. The
standard input has a JSON object with the fields to change, if there are any.
"""

import json
import sys
from typing import Any

import bs4
import requests


def fields(page: str) -> dict[str, Any]:
    """Give what a browser would send for the page's untouched form."""
    form: Any = bs4.BeautifulSoup(page, "html.parser").find("form")
    found = {}
    for each in form.select("input[name]"):
        if each.get("type") != "checkbox" or each.has_attr("checked"):
            default = "on" if each.get("type") == "checkbox" else ""
            found[each["name"]] = each.get("value", default)
    for each in form.select("textarea[name]"):
        found[each["name"]] = each.text.strip()
    for each in form.select("select[name]"):
        if option := each.select_one("option[selected]") or each.option:
            found[each["name"]] = option["value"]
    return found


def main(site: str, user: str, password: str, path: str) -> None:
    session = requests.Session()

    def submit(url: str, changes: dict[str, Any]) -> requests.Response:
        reply = session.get(url)
        if changes and reply.ok:
            data = fields(reply.text) | changes
            reply = session.post(url, data, allow_redirects=False)
        reply.raise_for_status()
        return reply

    submit(f"{site}/auth/login/", {"username": user, "password": password})
    # This spares the frame of each page, which is slow to render.
    session.headers["X-Requested-With"] = "XMLHttpRequest"
    print(submit(site + path, json.load(sys.stdin)).text)


if __name__ == "__main__":
    main(*sys.argv[1:])
