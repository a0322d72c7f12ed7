package yonder;

import java.nio.file.Path;
import java.time.Duration;

/** Which daemon to attach to. Each method gives a changed copy. */
public final class AttachOptions {
  final Settings settings;

  /** The first live daemon in the default folder, which {@code YONDER_DIR} sets. */
  public AttachOptions() {
    this(Settings.NONE);
  }

  private AttachOptions(Settings settings) {
    this.settings = settings;
  }

  /** The cluster's local folder. */
  public AttachOptions dir(Path dir) {
    return new AttachOptions(settings.with("dir", dir));
  }

  /** The daemon's name. */
  public AttachOptions via(String node) {
    return new AttachOptions(settings.with("via", node));
  }

  /** How long to keep trying while no daemon is there. */
  public AttachOptions waitFor(Duration time) {
    return new AttachOptions(settings.with("wait", Handle.nanos(time)));
  }
}
