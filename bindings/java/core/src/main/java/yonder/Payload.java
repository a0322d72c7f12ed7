package yonder;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Items that have arrived, end to end. */
abstract class Payload {
  private final long[] lengths;
  private final ByteBuffer data;

  Payload(long[] lengths, ByteBuffer data) {
    this.lengths = lengths;
    this.data = data;
  }

  static long sum(long[] lengths) {
    long sum = 0;
    for (long length : lengths) {
      sum += length;
    }
    return sum;
  }

  /** A view of all its items, end to end; or of nothing, if they went into windows. */
  public ByteBuffer data() {
    return data.slice();
  }

  /** A copy of {@link #data}. */
  public byte[] bytes() {
    byte[] bytes = new byte[data.remaining()];
    data.get(0, bytes);
    return bytes;
  }

  /** A view of each item; or of none, if they went into windows. */
  public List<ByteBuffer> items() {
    List<ByteBuffer> items = new ArrayList<>();
    if (sum(lengths) == data.remaining()) {
      int start = 0;
      for (long length : lengths) {
        items.add(data.slice(start, (int) length));
        start += (int) length;
      }
    }
    return items;
  }

  /** The length of each item, wherever it went. */
  public long[] lengths() {
    return lengths.clone();
  }
}
