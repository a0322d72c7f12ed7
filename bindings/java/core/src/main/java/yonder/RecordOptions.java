package yonder;

/** The terms of a write of a record. Each method gives a changed copy. */
public final class RecordOptions {
  final Settings settings;

  /** A write that replaces whatever is there, and lasts. */
  public RecordOptions() {
    this(Settings.NONE);
  }

  private RecordOptions(Settings settings) {
    this.settings = settings;
  }

  /** Fails with {@code CONFLICT} if the record exists. */
  public RecordOptions ifAbsent() {
    return new RecordOptions(settings.with("ifAbsent", true));
  }

  /** Fails with {@code CONFLICT} unless the record is at this version. */
  public RecordOptions ifVersion(long version) {
    return new RecordOptions(settings.with("ifVersion", version));
  }

  /** Has the record deleted when the lease ends. */
  public RecordOptions lease(Lease lease) {
    return new RecordOptions(settings.with("lease", lease.handle.id));
  }
}
