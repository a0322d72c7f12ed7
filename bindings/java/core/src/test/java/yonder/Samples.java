package yonder;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** Figures of alternating runs. */
public final class Samples {
  /** Costs of Yonder and of what it is compared with. */
  public static final class Pairs {
    private final Samples ours = new Samples();
    private final Samples theirs = new Samples();
    private final Samples ratios = new Samples();

    public void add(double our, double their) {
      ours.add(our);
      theirs.add(their);
      ratios.add(their / our);
    }

    /** Three cells of a table: the two medians, and how many times less ours is. */
    @Override
    public String toString() {
      return String.format(Locale.ROOT, "%.2f | %.2f | %s", ours.median(), theirs.median(), ratios);
    }
  }

  private final List<Double> values = new ArrayList<>();

  public void add(double value) {
    values.add(value);
  }

  public double median() {
    return values.stream().sorted().toList().get(values.size() / 2);
  }

  /** The median, with the least and greatest in brackets. */
  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%.2f (%.2f-%.2f)", median(), Collections.min(values), Collections.max(values));
  }
}
