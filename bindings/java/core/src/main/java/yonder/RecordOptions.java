package yonder;

/** The terms of a write of a record. Each method gives a changed copy. */
public final class RecordOptions {
  final Settings settings;
  /** The settings have only its number, which would not keep it from being collected. */
  private final Lease lease;

  /** A write that replaces whatever is there, and lasts. */
  public RecordOptions() {
    this(Settings.NONE, null);
  }

  private RecordOptions(Settings settings, Lease lease) {
    this.lease = lease;
    this.settings = settings;
  }

  /** Fails with {@code CONFLICT} if the record exists. */
  public RecordOptions ifAbsent() {
    return new RecordOptions(settings.with("ifAbsent", true), lease);
  }

  /** Fails with {@code CONFLICT} unless the record is at this version. */
  public RecordOptions ifVersion(long version) {
    return new RecordOptions(settings.with("ifVersion", version), lease);
  }

  /** Has the record deleted when the lease ends. */
  public RecordOptions lease(Lease owner) {
    return new RecordOptions(settings.with("lease", owner.handle.id), owner);
  }
}
