package yonder;

/** How to create a region. Each method gives a changed copy. */
public final class RegionOptions {
  final Settings settings;

  /** A region with no name, which is freed when its handle is closed or its client dies. */
  public RegionOptions() {
    this(Settings.NONE);
  }

  private RegionOptions(Settings settings) {
    this.settings = settings;
  }

  /** A region that others can open, and that outlives its creator. */
  public static RegionOptions named(String name) {
    return new RegionOptions(Settings.NONE.with("name", name));
  }

  /** Stripes it evenly over these nodes. */
  public RegionOptions on(String... nodes) {
    return new RegionOptions(settings.withEach("on", nodes));
  }

  /** Chooses what runs its atomics. */
  public RegionOptions atomics(Atomics atomics) {
    return new RegionOptions(settings.with("atomics", atomics));
  }

  /** Frees it when the client that created it ends. */
  public RegionOptions tiedToClient() {
    return new RegionOptions(settings.with("tiedToClient", true));
  }

  /** Backs it with files, so that what was {@linkplain Region#persist persisted} outlasts a restart. */
  public RegionOptions durable() {
    return new RegionOptions(settings.with("durable", true));
  }
}
