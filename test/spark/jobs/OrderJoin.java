import java.util.Comparator;
import java.util.List;
import org.apache.spark.sql.SparkSession;

/** A SQL join that shuffles both sides. answers_test.go works out the same answer. */
final class OrderJoin {
  private static final String QUERY = """
      SELECT /*+ MERGE(customers) */ region, sum(amount)
      FROM (SELECT id %% 1000 AS customer, id AS amount FROM range(0, %d, 1, 4)) orders
      JOIN (SELECT id AS customer, id %% 7 AS region FROM range(0, 1000, 1, 4)) customers USING (customer)
      GROUP BY region""";

  /** Returns the total of the orders in each region. */
  static List<Long> totals(SparkSession session, int orders) {
    return session.sql(QUERY.formatted(orders)).collectAsList().stream()
        .sorted(Comparator.comparingLong(row -> row.getLong(0)))
        .map(row -> row.getLong(1))
        .toList();
  }
}
