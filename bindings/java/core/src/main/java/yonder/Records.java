package yonder;

import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** A tenant's small values in the directory. Reads and writes of one record are linearizable. */
public final class Records {
  private final Handle client;

  Records(Handle client) {
    this.client = client;
  }

  /** The record, if there is one. */
  public Optional<Entry> get(String name) {
    return Fields.ifAny(Native.getRecord(client, name), Entry::new);
  }

  /** Writes a record, and returns its new version. */
  public long put(String name, byte[] value) {
    return put(name, value, new RecordOptions());
  }

  /** The same on terms: this is compare-and-set. */
  public long put(String name, byte[] value, RecordOptions options) {
    return Native.putRecord(client, name, value, options.settings.words);
  }

  /** Deletes a record, and says whether there was one. */
  public boolean delete(String name) {
    return delete(name, new RecordOptions());
  }

  /** The same on terms. */
  public boolean delete(String name, RecordOptions options) {
    return Native.deleteRecord(client, name, options.settings.words);
  }

  /** The records whose names start with a prefix, by name. */
  public List<Entry> list(String prefix) {
    return new Fields(Native.listRecords(client, prefix)).list(Entry::new);
  }

  /** Follows the records under a prefix, beginning with those that there are. */
  public Watch watch(String prefix) {
    return new Watch(new Handle(Native.watchRecords(client, prefix)));
  }

  /** Takes a lease of a second to an hour, which a thread renews until it is closed or collected. */
  public Lease lease(Duration duration) {
    return new Lease(new Handle(Native.lease(client, Handle.nanos(duration))));
  }

  /** A record as it was read. */
  public static final class Entry {
    private final String name;
    private final byte[] value;
    private final long version;

    Entry(Fields fields) {
      name = fields.text();
      value = fields.bytes();
      version = fields.number();
    }

    /** Its name. */
    public String name() {
      return name;
    }

    /** A copy of its value. */
    public byte[] value() {
      return value.clone();
    }

    /** Higher than that of any earlier write of the tenant, as {@link Long#compareUnsigned} orders them. */
    public long version() {
      return version;
    }
  }
}
