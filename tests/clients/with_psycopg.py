"""psycopg 3, also in pipeline mode. It connects by the PG* variables."""

import psycopg

INSERT = "insert into todos (title) values (%s)"

with psycopg.connect(prepare_threshold=0) as connection:
    for mode in (connection.transaction, connection.pipeline):
        try:
            with mode():
                connection.execute(INSERT, ["lost"])
                connection.execute("delete from realtime.subscription where id = %s", [1])
                connection.execute(INSERT, ["lost"])
        except psycopg.errors.InsufficientPrivilege as error:
            print(error.sqlstate)
        connection.rollback()
    with connection.pipeline():
        connection.execute(INSERT, ["kept"])
    with connection.cursor().copy("copy todos (title) from stdin") as copy:
        copy.write_row(["kept"])
