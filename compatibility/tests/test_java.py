import subprocess
from pathlib import Path

from compatibility import java
from compatibility.tests.planting import Change, misjudged

SOURCE = """
public final class It {
    public static final int LIMIT = 8;
    public interface Job { void run(); default void name() {} }
    public static class Region implements AutoCloseable {
        public long read(long at) { return 0; }
        public void close() {}
        void hidden() {}
    }
    public record Info(String name) {}
    public enum Side { LEFT }
}
"""

CHANGES = [
    Change("break", "LIMIT = 8", "LIMIT = 9"),
    Change("break", "public interface", "interface"),
    Change("break", "void run();", "void run(); void stop();"),
    Change("break", "default void name() {}", "void name();"),
    Change("break", "static class", "static final class"),
    Change("break", "static class", "static abstract class"),
    Change("break", " implements AutoCloseable", ""),
    Change("break", "public long read", "public int read"),
    Change("break", "public long read", "public final long read"),
    Change("break", "(long at)", "(long at) throws Exception"),
    Change("break", "String name", "String name, int size"),
    Change("break", "LEFT", "RIGHT"),
    Change("addition", "void run();", "void run(); default void stop() {}"),
    Change("addition", "void hidden", "public void hidden"),
    Change("addition", "LEFT", "LEFT, RIGHT"),
    Change("same", "void hidden", "private void other"),
    Change("same", "public long read", "public synchronized long read"),
]


def test_planted_changes(tmp_path: Path) -> None:
    def read_all(sources: list[str]) -> list[list[str]]:
        packages = [f"v{at:02}" for at in range(len(sources))]
        for package, source in zip(packages, sources, strict=True):
            (tmp_path / package).mkdir()
            (tmp_path / package / "It.java").write_text(f"package {package};{source}")
        subprocess.run(["javac", *tmp_path.glob("*/It.java")], check=True)
        lines = list(java.classes([tmp_path]))
        return [[it.replace(own, "") for it in lines if it.startswith(own)] for own in packages]

    assert misjudged(SOURCE, CHANGES, read_all) == []


def test_a_hidden_class_is_not_recorded(tmp_path: Path) -> None:
    for name, tag in [("Shown", "Plain."), ("Inner", "@hidden")]:
        text = f"package it;\n/**\n * {tag}\n */\npublic class {name} {{ public class Part {{}} }}"
        (tmp_path / f"{name}.java").write_text(text)
    sources = sorted(tmp_path.glob("*.java"))
    subprocess.run(["javac", *sources], check=True)
    lines = java.classes([tmp_path], {*java.hidden(sources)})
    assert {line.split()[0] for line in lines} == {"it.Shown", "it.Shown.Part"}
