import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;

/** The JDBC driver, also with a batch. It connects by the PG* variables. */
public final class WithJdbc {
  private static final String LOST = "insert into todos (title) values ('lost')";
  private static final String FORBIDDEN = "delete from realtime.subscription";

  public static void main(String[] arguments) throws SQLException {
    String url = "jdbc:postgresql://127.0.0.1:" + System.getenv("PGPORT") + "/work";
    try (Connection connection =
            DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD"));
        Statement statement = connection.createStatement();
        PreparedStatement insert =
            connection.prepareStatement("insert into todos (title) values (?)")) {
      connection.setAutoCommit(false);
      try {
        statement.execute(LOST);
        statement.execute(FORBIDDEN);
      } catch (SQLException error) {
        System.out.println(error.getSQLState());
        connection.rollback();
      }
      try {
        statement.addBatch(LOST);
        statement.addBatch(FORBIDDEN);
        statement.addBatch(LOST);
        statement.executeBatch();
      } catch (SQLException error) {
        System.out.println(error.getSQLState());
        connection.rollback();
      }
      insert.setString(1, "kept");
      insert.addBatch();
      insert.addBatch();
      insert.executeBatch();
      connection.commit();
    }
  }
}
