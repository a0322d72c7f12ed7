package yonder;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** Reads a native result of several parts, in the order in which they were written. */
final class Fields {
  private final ByteBuffer bytes;

  Fields(byte[] result) {
    bytes = ByteBuffer.wrap(result);
  }

  /** For a result that is null where there is none. */
  static <T> Optional<T> ifAny(byte[] result, Function<Fields, T> read) {
    return Optional.ofNullable(result).map(Fields::new).map(read);
  }

  long number() {
    return bytes.getLong();
  }

  boolean flag() {
    return number() != 0;
  }

  Handle handle() {
    return new Handle(number());
  }

  byte[] bytes(int length) {
    byte[] part = new byte[length];
    bytes.get(part);
    return part;
  }

  byte[] bytes() {
    return bytes((int) number());
  }

  String text() {
    return new String(bytes(), UTF_8);
  }

  <E extends Enum<E>> E word(Class<E> type) {
    return Enum.valueOf(type, text().toUpperCase(Locale.ROOT));
  }

  <T> Optional<T> optional(Function<Fields, T> read) {
    return flag() ? Optional.of(read.apply(this)) : Optional.empty();
  }

  OptionalLong optionalNumber() {
    return flag() ? OptionalLong.of(number()) : OptionalLong.empty();
  }

  long[] numbers() {
    long[] numbers = new long[(int) number()];
    Arrays.setAll(numbers, index -> number());
    return numbers;
  }

  <T> List<T> list(Function<Fields, T> read) {
    List<T> all = new ArrayList<>();
    for (long left = number(); left > 0; left--) {
      all.add(read.apply(this));
    }
    return Collections.unmodifiableList(all);
  }

  <K, V> Map<K, V> map(Function<Fields, K> key, Function<Fields, V> value) {
    Map<K, V> all = new LinkedHashMap<>();
    for (long left = number(); left > 0; left--) {
      all.put(key.apply(this), value.apply(this));
    }
    return Collections.unmodifiableMap(all);
  }

  /** A value or an error, as a future that is complete. */
  <T> CompletableFuture<T> outcome(Function<Fields, T> read) {
    if (flag()) {
      return CompletableFuture.completedFuture(read.apply(this));
    }
    return CompletableFuture.failedFuture(new YonderException(YonderException.Kind.named(text()), text(), flag()));
  }

  /** The next bytes, or as many as are left, with no copy. */
  ByteBuffer slice(long most) {
    ByteBuffer part = bytes.slice(bytes.position(), (int) Math.min(most, bytes.remaining()));
    bytes.position(bytes.position() + part.remaining());
    return part;
  }

  ByteBuffer rest() {
    return slice(Long.MAX_VALUE);
  }
}
