"""A Java agent that holds the JVMs in containers to loopback.

Skein's application master opens its gRPC and web servers on the wildcard address, and has no setting for
that. The agent makes 127.0.0.1 the address that Java binds when a program names only a port.
"""

import subprocess
import zipfile
from pathlib import Path

from newt_yarn.errors import ClusterError

from .cache import cached
from .java import OLDEST

_MANIFEST = "Manifest-Version: 1.0\nPremain-Class: Loopback\n"
_SOURCE = """\
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Map;
import java.util.Set;

public class Loopback {
    public static void premain(String options, Instrumentation jvm) throws Exception {
        Map<String, Set<Module>> opens = Map.of("java.net", Set.of(Loopback.class.getModule()));
        jvm.redefineModule(InetAddress.class.getModule(), Set.of(), Map.of(), opens, Set.of(), Map.of());
        Field impl = InetAddress.class.getDeclaredField("impl");
        impl.setAccessible(true);
        Object addresses = impl.get(null);
        Field wildcard = addresses.getClass().getDeclaredField("anyLocalAddress");
        wildcard.setAccessible(true);
        wildcard.set(addresses, InetAddress.getByAddress("localhost", new byte[] {127, 0, 0, 1}));
    }
}
"""


def build_agent(java_home: Path) -> Path:
    """The agent's jar, compiled on first use."""
    return cached("loopback", _MANIFEST + _SOURCE, lambda folder: _compile(folder, java_home)) / "agent.jar"


def _compile(folder: Path, java_home: Path) -> None:
    (folder / "Loopback.java").write_text(_SOURCE)
    # Some runtime-only packages have the compiler's module but no javac command.
    javac = [str(java_home / "bin" / "java"), "--module", "jdk.compiler/com.sun.tools.javac.Main"]
    compiler = subprocess.run(
        [*javac, "-source", str(OLDEST), "-target", str(OLDEST), "Loopback.java"],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if compiler.returncode != 0:
        raise ClusterError(
            f"the mini-cluster needs a JDK, and the Java in {java_home} could not compile a class: "
            f"{(compiler.stdout + compiler.stderr).strip()}"
        )
    with zipfile.ZipFile(folder / "agent.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", _MANIFEST)
        jar.write(folder / "Loopback.class", "Loopback.class")
