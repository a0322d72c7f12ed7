package yonder;

import java.nio.file.Path;

/** How to start a guest node in this process. Each method gives a changed copy. */
public final class NodeOptions {
  /** When data on TCP is encrypted. {@code AUTO} is off loopback. */
  public enum Encryption { AUTO, ALWAYS, NEVER }

  final Settings settings;

  /** A node on loopback that joins the cluster of the default folder. */
  public NodeOptions() {
    this(Settings.NONE);
  }

  private NodeOptions(Settings settings) {
    this.settings = settings;
  }

  /** The cluster's local folder, for the key and the daemons' sockets. */
  public NodeOptions dir(Path dir) {
    return new NodeOptions(settings.with("dir", dir));
  }

  /** Its name, which is unique in the cluster. */
  public NodeOptions name(String name) {
    return new NodeOptions(settings.with("name", name));
  }

  /** The {@code HOST:PORT} to listen on. */
  public NodeOptions listen(String address) {
    return new NodeOptions(settings.with("listen", address));
  }

  /** What peers dial, where that differs. */
  public NodeOptions advertise(String address) {
    return new NodeOptions(settings.with("advertise", address));
  }

  /** The addresses of any members, in place of a daemon in the folder. */
  public NodeOptions join(String... addresses) {
    return new NodeOptions(settings.withEach("join", addresses));
  }

  /** The cluster key, by default {@code key} in the folder. */
  public NodeOptions keyFile(Path file) {
    return new NodeOptions(settings.with("keyFile", file));
  }

  /** The kind of link to use. */
  public NodeOptions transport(Transport transport) {
    return new NodeOptions(settings.with("transport", transport));
  }

  /** When to encrypt TCP. */
  public NodeOptions encryption(Encryption encryption) {
    return new NodeOptions(settings.with("encryption", encryption));
  }

  /** The most bytes of regions and buffers to hold. */
  public NodeOptions memory(long bytes) {
    return new NodeOptions(settings.with("memory", bytes));
  }

  /** Lets it hold durable regions, in the folder of its name under this one. */
  public NodeOptions data(Path dir) {
    return new NodeOptions(settings.with("data", dir));
  }
}
