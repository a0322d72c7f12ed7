package yonder;

import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;

/** A call or message that has arrived whole. Any thread may answer it, at any later time. */
public final class Request extends Payload implements AutoCloseable {
  /** Null for a message. */
  private final Handle handle;
  private final ClientId sender;
  private final String tenant;
  private final OptionalLong returnBufferLength;

  private Request(long id, ClientId sender, String tenant, OptionalLong returnBufferLength, Fields rest) {
    super(rest.numbers(), rest.rest());
    this.handle = id == 0 ? null : new Handle(id);
    this.sender = sender;
    this.tenant = tenant;
    this.returnBufferLength = returnBufferLength;
  }

  static Request read(Fields fields) {
    return new Request(fields.number(), ClientId.read(fields), fields.text(), fields.optionalNumber(), fields);
  }

  /** The client that sent it, as that client's node vouches. */
  public ClientId sender() {
    return sender;
  }

  /** That client's tenant. */
  public String tenant() {
    return tenant;
  }

  /** Whether its sender waits for a reply. */
  public boolean isCall() {
    return handle != null;
  }

  /** The size of the caller's return buffer, if it gave one. */
  public OptionalLong returnBufferLength() {
    return returnBufferLength;
  }

  /** Answers a call with one item. */
  public void reply(byte[] reply) {
    reply(Message.of(reply));
  }

  /** Answers a call, and closes it. Only {@link #replyAsync} says when pool memory has been pulled. */
  public void reply(Message reply) {
    try (Request closing = this) {
      Native.reply(call(), reply.items, reply.words);
    }
  }

  /** A reply that ends when its buffers are free again. */
  public CompletableFuture<Void> replyAsync(Message reply) {
    try (Request closing = this) {
      return Task.start(() -> Native.startReply(call(), reply.items, reply.words));
    }
  }

  /** Fails a call with {@code REFUSED}, as one that did not happen, and closes it. */
  public void refuse(String reason) {
    try (Request closing = this) {
      Native.refuse(call(), reason);
    }
  }

  private Handle call() {
    if (handle == null) {
      throw new YonderException(YonderException.Kind.INVALID_INPUT, "a message takes no reply", false);
    }
    return handle;
  }

  /** Fails a call that has not been answered. The bytes stay readable. */
  @Override
  public void close() {
    if (handle != null) {
      handle.close();
    }
  }
}
