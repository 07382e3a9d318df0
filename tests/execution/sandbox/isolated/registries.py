"""The pages of a registry with one package, `greeting`, for each ecosystem."""

import hashlib
import io
import json
import tarfile
import zipfile


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def python(url):
    files = {
        "greeting.py": "TEXT = 'hello'\n",
        "greeting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
        "greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "greeting-1.dist-info/RECORD"
    wheel = zipped(files | {record: "".join(f"{name},,\n" for name in (*files, record))})
    name = "greeting-1-py3-none-any.whl"
    link = f'<a href="{url}/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    return {"/simple/greeting/": link.encode(), f"/{name}": wheel}


def node(url):
    manifest = {"name": "greeting", "version": "1.0.0"}
    tarball = tarred(
        {"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 'hello'"}
    )
    path = "/greeting/-/greeting-1.0.0.tgz"
    version = manifest | {"dist": {"tarball": url + path, "shasum": hashlib.sha1(tarball).hexdigest()}}
    listing = {
        "name": "greeting",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": version},
        "time": {"1.0.0": "2020-01-01T00:00:00Z"},
    }
    return {"/greeting": json.dumps(listing).encode(), path: tarball}


def rust(url):
    manifest = '[package]\nname = "greeting"\nversion = "1.0.0"\n'
    source = 'pub const TEXT: &str = "hello";'
    crate = tarred({"greeting-1.0.0/Cargo.toml": manifest, "greeting-1.0.0/src/lib.rs": source})
    row = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
        "/gr/ee/greeting": json.dumps(row | {"cksum": hashlib.sha256(crate).hexdigest()}).encode(),
        "/crates/greeting/1.0.0/download": crate,
    }


def go(url):
    name = "example.invalid/greeting"
    files = {"go.mod": f"module {name}\n", "a.go": 'package greeting\nconst Text = "hello"\n'}
    return {
        f"/{name}/@v/list": b"v1.0.0\n",
        f"/{name}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
        f"/{name}/@v/v1.0.0.mod": files["go.mod"].encode(),
        f"/{name}/@v/v1.0.0.zip": zipped({f"{name}@v1.0.0/{file}": text for file, text in files.items()}),
    }


def coordinates(group, name, version):
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def maven(url):
    """Maven 3.8 adds plexus-utils to every extension."""
    pages = {}
    for group, name, version in (("test", "greeting", "1"), ("org.codehaus.plexus", "plexus-utils", "1.1")):
        stem = f"/{group.replace('.', '/')}/{name}/{version}/{name}-{version}"
        pom = f"<project><modelVersion>4.0.0</modelVersion>{coordinates(group, name, version)}</project>"
        pages |= {f"{stem}.pom": pom.encode(), f"{stem}.jar": zipped({"greeting.txt": "hello"})}
    return pages | {f"{path}.sha1": hashlib.sha1(page).hexdigest().encode() for path, page in pages.items()}
