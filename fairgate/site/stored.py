"""Show a stored page with links to the pages around it. The stored file itself never changes."""

import re
from collections.abc import Mapping, Sequence

from fastapi import HTTPException, Response
from fastapi.responses import HTMLResponse

from fairgate.site.visit import render

Links = Mapping[str, str]
"""Paths, by the words that lead to them."""

# Evidently's page needs scripts. The sandbox keeps them away from this site's cookies and forms.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts; frame-ancestors 'none'"}
_BODY = re.compile(rb"</head>\s*<body[^>]*>")


def stored_page(
    page: bytes | None, links: Links, *, notes: Sequence[str] = (), scripts: bool = False
) -> Response:
    """`notes` say what the page could not know when it was written."""
    if page is None:
        raise HTTPException(404)
    bar = render("around.html", links={"Front page": "/", **links}, notes=notes).encode()
    body = _BODY.search(page)
    place = body.end() if body else len(page)
    return HTMLResponse(page[:place] + bar + page[place:], headers=_SANDBOX if scripts else None)


def download(content: bytes | None, name: str, kind: str = "text/html") -> Response:
    if content is None:
        raise HTTPException(404)
    return Response(
        content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=kind
    )
