package yonder;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A program's access to regions, services and locks, on behalf of a tenant.
 *
 * <pre>{@code
 * try (Client client = Client.attach()) {
 *   Region region = client.create("greeting", 4096);
 *   region.write(0, "hello".getBytes(UTF_8));
 * }
 * }</pre>
 */
public final class Client implements AutoCloseable {
  final Handle handle;
  private final ClientId id;
  private final String tenant;
  private final String nodeName;

  private Client(Fields fields) {
    this(fields.handle(), ClientId.read(fields), fields.text(), fields.text());
  }

  private Client(Handle handle, ClientId id, String tenant, String nodeName) {
    this.handle = handle;
    this.id = id;
    this.tenant = tenant;
    this.nodeName = nodeName;
  }

  /** Attaches to this host's daemon. */
  public static Client attach() {
    return attach(new AttachOptions());
  }

  /** Attaches to a chosen daemon. */
  public static Client attach(AttachOptions options) {
    return new Client(new Fields(Native.attach(options.settings.words)));
  }

  /** Starts a guest node in this process, so that no daemon is in the path. It needs the cluster key. */
  public static Client embed() {
    return embed(new NodeOptions());
  }

  /** The same with options. */
  public static Client embed(NodeOptions options) {
    return new Client(new Fields(Native.embed(options.settings.words)));
  }

  /** The same client with another limit than 10 s on each call. Handles that it makes inherit that. */
  public Client withTimeout(Duration timeout) {
    return new Client(handle.withTimeout(timeout), id, tenant, nodeName);
  }

  /** A new client in place of one that was fenced or has lost its daemon. Close this one afterwards. */
  public Client reconnect() {
    return new Client(new Fields(Native.reconnect(handle)));
  }

  /** The identity by which services, watches and fences know it. */
  public ClientId id() {
    return id;
  }

  /** The tenant that it acts for. */
  public String tenant() {
    return tenant;
  }

  /** The name of its node. */
  public String nodeName() {
    return nodeName;
  }

  /** Creates a named region of zeros, wherever there is most room. */
  public Region create(String name, long size) {
    return create(size, RegionOptions.named(name));
  }

  /** Creates a region of zeros. */
  public Region create(long size, RegionOptions options) {
    return new Region(new Fields(Native.create(handle, size, options.settings.words)));
  }

  /** Opens this tenant's region {@code NAME}, or another's {@code TENANT/NAME}. */
  public Region open(String name) {
    return new Region(new Fields(Native.open(handle, name)));
  }

  /** Opens the region that the options name, and creates it first if there is none. Another size is an error. */
  public Region openOrCreate(long size, RegionOptions options) {
    return new Region(new Fields(Native.openOrCreate(handle, size, options.settings.words)));
  }

  /** Frees a region, and makes every handle of it stale. */
  public void free(String name) {
    Native.freeNamed(handle, name);
  }

  /** This tenant's regions, and those granted to it. */
  public List<RegionInfo> regions() {
    return new Fields(Native.regions(handle)).list(RegionInfo::new);
  }

  /**
   * Zeros in the pool memory of this client's node, which no link needs to copy. The memory stays, even past
   * {@link #close}, until the buffer and all its views have been collected. So make few, and reuse them.
   */
  public ByteBuffer buffer(int size) {
    return PoolMemory.allocate(handle, size);
  }

  /** Turns the whole of a {@link #buffer} into a region with no copy. The buffer then shows the region's bytes. */
  public Region publish(ByteBuffer buffer, RegionOptions options) {
    long span = Spans.of(Spans.writable(buffer));
    return new Region(new Fields(Native.publish(handle, buffer, span, options.settings.words)));
  }

  /**
   * Makes a region of any direct buffer, until the handle is closed. Only an embedded client can. The buffer is kept
   * from the collector, but must not be freed in another way meanwhile, as by the closing of its arena.
   */
  public Region expose(ByteBuffer buffer, RegionOptions options) {
    long span = Spans.of(Spans.writable(buffer));
    return new Region(new Fields(Native.expose(handle, buffer, span, options.settings.words)));
  }

  /** Waits until no read, write or atomic that failed or was cancelled can still take effect. */
  public void settle() {
    Native.settle(handle);
  }

  /** Starts the only service of a name. */
  public Service serve(String name) {
    return serve(ServiceOptions.named(name));
  }

  /** Starts a service. */
  public Service serve(ServiceOptions options) {
    return new Service(new Fields(Native.serve(handle, options.settings.words)));
  }

  /**
   * Runs a handler on a thread of its own, for each request of anyone who is given the address. A request of more
   * than a quarter of the heap is refused.
   */
  public Callback callback(Consumer<Request> handler) {
    Objects.requireNonNull(handler);
    long most = Runtime.getRuntime().maxMemory() / 4;
    return new Callback(serve(new ServiceOptions().allowAll().maxLength(most)), handler);
  }

  /** A target that follows a service or group by its name, across restarts and moves. */
  public Target connect(String name) {
    return new Target(new Fields(Native.connect(handle, name)));
  }

  /** A target that is bound to one running service. */
  public Target connectTo(Address address) {
    return new Target(new Fields(Native.connectTo(handle, address.bytes)));
  }

  /** The services that this tenant can reach. */
  public List<ServiceInfo> services() {
    return new Fields(Native.services(handle)).list(ServiceInfo::new);
  }

  /** Opens a lock, without taking it. */
  public Lock lock(String name) {
    return new Lock(new Handle(Native.openLock(handle, name)));
  }

  /** Joins a barrier as one of its parties. */
  public Barrier barrier(String name, int parties) {
    return new Barrier(new Handle(Native.joinBarrier(handle, name, parties)));
  }

  /** A future of another client's end. It fails if this one ends first. Cancel it to stop watching. */
  public CompletableFuture<Void> watch(ClientId other) {
    return Task.start(() -> Native.watch(handle, other.bytes));
  }

  /** Ends a client of this tenant, and returns once none of its operations can take effect. */
  public void fence(ClientId other) {
    Native.fence(handle, other.bytes);
  }

  /** This tenant's records in the directory. */
  public Records records() {
    return new Records(handle);
  }

  /** The cluster's members and what they hold. */
  public Status status() {
    return new Status(new Fields(Native.status(handle)));
  }

  /** Each tenant at each node. Only the operator sees others. */
  public List<TenantStatus> tenants() {
    return new Fields(Native.tenants(handle)).list(TenantStatus::new);
  }

  /** What binds a tenant at this client's node. */
  public Limits limits(String of) {
    return new Limits(new Fields(Native.limits(handle, of)));
  }

  /** Replaces a tenant's limits at every daemon that is up. Only the operator may. */
  public void setLimits(String of, Limits limits) {
    Native.setLimits(handle, of, limits.settings().words);
  }

  /** Moves every region off a node. Only the operator may. */
  public void drain(String node) {
    Native.drain(handle, node);
  }

  /**
   * Closes it and every handle that was made through it, and fails its futures. Others hear of its end only once its
   * {@linkplain #buffer buffers} have been collected.
   */
  @Override
  public void close() {
    Native.closeClient(handle.id);
    handle.close();
  }
}
