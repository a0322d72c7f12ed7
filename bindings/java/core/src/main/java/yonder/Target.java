package yonder;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** A handle for calling and messaging a service or group. Nothing is ever repeated. */
public final class Target implements AutoCloseable {
  private final Handle handle;
  private final Optional<String> name;
  private final Optional<Address> address;

  Target(Fields fields) {
    this(fields.handle(), fields.optional(Fields::text), fields.optional(Address::read));
  }

  private Target(Handle handle, Optional<String> name, Optional<Address> address) {
    this.handle = handle;
    this.name = name;
    this.address = address;
  }

  /** Calls all targets at once, and returns each one's outcome as a future that is complete. */
  public static List<CompletableFuture<Reply>> multicast(List<Target> targets, Message message) {
    Handle[] handles = targets.stream().map(target -> target.handle).toArray(Handle[]::new);
    return new Fields(Native.multicast(handles, message.items, message.words)).list(each -> each.outcome(Reply::read));
  }

  /** The same handle with another limit on the time of each request. Closing either closes both. */
  public Target withTimeout(Duration timeout) {
    return new Target(handle.withTimeout(timeout), name, address);
  }

  /** The name that it follows, unless it is bound to an address. */
  public Optional<String> name() {
    return name;
  }

  /** The address that it is bound to, unless it follows a name. */
  public Optional<Address> address() {
    return address;
  }

  /** The link of its connection, if it has one at this moment. */
  public Optional<LinkKind> link() {
    return new Fields(Native.link(handle)).optional(link -> link.word(LinkKind.class));
  }

  /** Whether that link is encrypted. */
  public boolean isEncrypted() {
    return Native.isEncrypted(handle);
  }

  /** Calls with one item. */
  public Reply call(byte[] message) {
    return call(Message.of(message));
  }

  /** Calls the service, or any member of the group, and waits for the reply. */
  public Reply call(Message message) {
    return Reply.read(new Fields(Native.call(handle, message.items, message.words)));
  }

  /** Starts a call. One thread can have thousands in flight. */
  public CompletableFuture<Reply> callAsync(Message message) {
    return Task.start(() -> Native.startCall(handle, message.items, message.words), Reply::read);
  }

  /**
   * Starts a call whose reply lands in the whole of a {@linkplain Client#buffer pool buffer}, with no copy. If it
   * fails or is cancelled, the service may still write there, so use that buffer no more.
   */
  public CompletableFuture<Reply> callInto(Message message, ByteBuffer returnBuffer) {
    ByteBuffer into = Spans.writable(returnBuffer).slice();
    return Task.start(() -> Native.startCallInto(handle, message.items, message.words, into, Spans.of(into)),
        fields -> Reply.in(into, fields));
  }

  /** Sends a message. A short one returns once it is on its way, and a long one once it has been pulled. */
  public void send(Message message) {
    Native.send(handle, message.items, message.words);
  }

  /**
   * Starts a {@link #send} that ends when the receiving program has the message. Cancelling it takes a long message's
   * memory back.
   */
  public CompletableFuture<Void> sendAsync(Message message) {
    return Task.start(() -> Native.startSend(handle, message.items, message.words));
  }

  /** Waits until the receiving program has all earlier messages, and fails if some were lost or refused. */
  public void flush() {
    Native.flush(handle);
  }

  /** A target bound to each present member. */
  public List<Target> members() {
    return new Fields(Native.members(handle)).list(Target::new);
  }

  /** Calls all members at once, and returns each one's outcome as a future that is complete. */
  public Map<Address, CompletableFuture<Reply>> callAll(Message message) {
    return new Fields(Native.callAll(handle, message.items, message.words))
        .map(Address::read, each -> each.outcome(Reply::read));
  }

  /** The same with a message. */
  public Map<Address, CompletableFuture<Void>> sendAll(Message message) {
    return new Fields(Native.sendAll(handle, message.items, message.words))
        .map(Address::read, each -> each.outcome(nothing -> null));
  }

  /** Closes the handle, after up to 2 s for messages that are on their way. Its futures go on. */
  @Override
  public void close() {
    handle.close();
  }
}
