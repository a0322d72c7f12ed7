package yonder;

/** How to start a service. By default only its own tenant reaches it. Each method gives a changed copy. */
public final class ServiceOptions {
  final Settings settings;

  /** A service with no name, which is reached by its address. */
  public ServiceOptions() {
    this(Settings.NONE);
  }

  private ServiceOptions(Settings settings) {
    this.settings = settings;
  }

  /** The only service of its name. */
  public static ServiceOptions named(String name) {
    return new ServiceOptions(Settings.NONE.with("name", name));
  }

  /** One of any number of members of a group. */
  public static ServiceOptions group(String name) {
    return new ServiceOptions(Settings.NONE.with("group", name));
  }

  /** Admits these tenants too. */
  public ServiceOptions allow(String... tenants) {
    return new ServiceOptions(settings.withEach("allow", tenants));
  }

  /** Admits every tenant. */
  public ServiceOptions allowAll() {
    return new ServiceOptions(settings.with("allowAll", true));
  }

  /** Refuses requests of more than this many bytes, before anything of them is pulled. */
  public ServiceOptions maxLength(long bytes) {
    return new ServiceOptions(settings.with("maxLength", bytes));
  }
}
