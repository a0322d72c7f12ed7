package yonder;

import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;

/**
 * Describes bytes to the native library, as an array or a direct buffer and a span of it. The library trusts a
 * span, so each lies inside its object even if another thread moves a buffer's position meanwhile.
 */
final class Spans {
  private Spans() {}

  static long of(int start, int length) {
    return (long) start << 32 | length;
  }

  static long of(ByteBuffer buffer) {
    int start = buffer.position();
    int length = Math.max(0, buffer.limit() - start);
    return buffer.isDirect() ? Long.MIN_VALUE | of(start, length) : of(buffer.arrayOffset() + start, length);
  }

  static Object object(ByteBuffer buffer) {
    return buffer.isDirect() ? buffer : buffer.array();
  }

  /** A read-only heap buffer hides its array, so it is copied. */
  static ByteBuffer readable(ByteBuffer buffer) {
    if (buffer.isDirect() || buffer.hasArray()) {
      return buffer;
    }
    return ByteBuffer.allocate(buffer.remaining()).put(buffer.duplicate()).flip();
  }

  static ByteBuffer writable(ByteBuffer buffer) {
    if (buffer.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    return buffer;
  }
}
