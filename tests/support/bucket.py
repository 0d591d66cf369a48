"""A bucket that serves a folder."""

from email.utils import formatdate
from xml.sax.saxutils import escape

from aiohttp import web


def bucket(folder):
    """A reply function for `serve`: as much of S3 as a reader needs."""

    def listing(query):
        prefix, delimiter, entries = query.get("prefix", ""), query.get("delimiter"), {}
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            key = path.relative_to(folder).as_posix()
            if not key.startswith(prefix) or key <= query.get("start-after", ""):
                continue
            if delimiter and delimiter in key[len(prefix) :]:
                name = key[: key.index(delimiter, len(prefix)) + 1]
                entries[name] = f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{path.stat().st_size}</Size>"
                    "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
                )
        count = f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>false</IsTruncated>"
        body = f"<ListBucketResult>{count}{''.join(entries.values())}</ListBucketResult>"
        return web.Response(text=body, content_type="application/xml")

    def reply(seen):
        key = seen.request.path.strip("/").partition("/")[2]
        if not key:
            return listing(seen.request.query)
        if not (folder / key).is_file():
            return web.Response(status=404)
        return web.FileResponse(folder / key, headers={"Date": formatdate(usegmt=True)})

    return reply
