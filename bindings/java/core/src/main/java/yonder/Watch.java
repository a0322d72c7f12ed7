package yonder;

import java.time.Duration;
import java.util.Optional;

/** Follows the records under a prefix. It arrives at each one's latest state, and may skip others. */
public final class Watch implements AutoCloseable {
  /**
   * What has become of a record.
   *
   * @param name its name
   * @param record the record as it is now, unless it is gone
   */
  public record Change(String name, Optional<Records.Entry> record) {}

  private final Handle handle;

  Watch(Handle handle) {
    this.handle = handle;
  }

  /** The next change, if one comes in time. One thread at a time may wait. */
  public Optional<Change> await(Duration timeout) {
    return Fields.ifAny(Native.awaitChange(handle.forWait(), Handle.nanos(timeout)),
        fields -> new Change(fields.text(), fields.optional(Records.Entry::new)));
  }

  /** Ends it, and a wait that is under way. */
  @Override
  public void close() {
    handle.close();
  }
}
