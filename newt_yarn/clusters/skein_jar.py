"""A copy of Skein's jar that runs on any processor.

The stock jar insists on OpenSSL, and holds that library for Linux on x86-64 only. The copy lets Netty choose.
It lacks the library, so it uses Java's own TLS on every machine alike.
"""

import hashlib
import platform
import sys
import zipfile
from pathlib import Path

from newt_yarn.clusters.minicluster.cache import cached
from newt_yarn.errors import ClusterError

_STOCK_SHA256 = "804502cefaf567ed293ebd77343f93962a31f25a9ef3cc81c7f613d64e75121e"
_GET_OPENSSL = {  # each class's one `getstatic SslProvider.OPENSSL`
    "com/anaconda/skein/Driver.class": bytes.fromhex("b2009a"),
    "com/anaconda/skein/ApplicationMaster.class": bytes.fromhex("b2029a"),
}
_GET_NULL = bytes.fromhex("010000")  # aconst_null; nop; nop


def stock_runs_here() -> bool:
    return (sys.platform, platform.machine()) == ("linux", "x86_64")


def portable(stock: Path) -> Path:
    """The copy, made on first use. Only the jar of Skein 0.8.2 is patched, since the patch is in its bytes."""
    if hashlib.sha256(stock.read_bytes()).hexdigest() != _STOCK_SHA256:
        raise ClusterError(
            f"{stock} is not the jar of PyPI's skein 0.8.2, so it cannot be made to run on ARM; "
            "install that one: pip install --force-reinstall --no-deps skein==0.8.2"
        )
    recipe = repr((_STOCK_SHA256, _GET_OPENSSL, _GET_NULL))
    return cached("skein", recipe, lambda folder: _patch(stock, folder / "skein.jar")) / "skein.jar"


def _patch(stock: Path, copy: Path) -> None:
    with zipfile.ZipFile(stock) as source, zipfile.ZipFile(copy, "w") as target:
        for entry in source.infolist():
            data = source.read(entry)
            if instruction := _GET_OPENSSL.get(entry.filename):
                data = data.replace(instruction, _GET_NULL)
            if not entry.filename.startswith("META-INF/native/"):
                target.writestr(entry, data, compresslevel=1)
