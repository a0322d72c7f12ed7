package yonder;

import java.util.Arrays;
import java.util.Locale;
import java.util.OptionalLong;

/** The names and values behind a class of options. */
final class Settings {
  static final Settings NONE = new Settings(new String[0]);

  final String[] words;

  private Settings(String[] words) {
    this.words = words;
  }

  Settings with(String name, Object value) {
    String[] more = Arrays.copyOf(words, words.length + 2);
    more[words.length] = name;
    more[words.length + 1] = value instanceof Enum<?> constant ? word(constant) : value.toString();
    return new Settings(more);
  }

  Settings withEach(String name, String... values) {
    Settings all = this;
    for (String value : values) {
      all = all.with(name, value);
    }
    return all;
  }

  Settings with(String name, OptionalLong value) {
    return value.isPresent() ? with(name, value.getAsLong()) : this;
  }

  static String word(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }
}
