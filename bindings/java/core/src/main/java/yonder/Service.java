package yonder;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** Receives calls and messages, on any number of threads. A receive has no deadline by default. */
public final class Service implements AutoCloseable {
  private final Handle handle;
  private final Optional<String> name;
  private final Address address;

  Service(Fields fields) {
    this(fields.handle(), fields.optional(Fields::text), Address.read(fields));
  }

  private Service(Handle handle, Optional<String> name, Address address) {
    this.handle = handle;
    this.name = name;
    this.address = address;
  }

  /** The same service with a limit on each wait for a request. Closing either closes both. */
  public Service withTimeout(Duration timeout) {
    return new Service(handle.withTimeout(timeout), name, address);
  }

  /** Its name, if it has one. */
  public Optional<String> name() {
    return name;
  }

  /** What {@link Client#connectTo} takes to reach this very service. */
  public Address address() {
    return address;
  }

  /** Waits for the next call or message, and pulls it into the Java heap. */
  public Request receive() {
    return Request.read(new Fields(Native.receive(handle.forWait())));
  }

  /** The next request if there is one. A long one is pulled in the background, and comes later. */
  public Optional<Request> tryReceive() {
    return Fields.ifAny(Native.tryReceive(handle), Request::read);
  }

  /** Starts a {@link #receive}. Cancelling this very future loses no request. */
  public CompletableFuture<Request> receiveAsync() {
    return Task.start(() -> Native.startReceive(handle), Request::read);
  }

  /** Waits for the next request, and leaves it to the program to say where its items go. */
  public Offer receiveOffer() {
    return new Offer(new Fields(Native.receiveOffer(handle.forWait())));
  }

  /** Fails every receive that waits now, or else the next, with {@code INTERRUPTED}. */
  public void interrupt() {
    Native.interrupt(handle);
  }

  /** Frees the name and ends every receive. Requests that were received can still be answered. */
  @Override
  public void close() {
    handle.close();
  }
}
