"""asyncpg. It connects by the PG* variables."""

import asyncio

import asyncpg

INSERT = "insert into todos (title) values ($1)"


async def main():
    connection = await asyncpg.connect()
    for statement in ("drop table realtime.subscription", "drop type realtime.action"):
        try:
            async with connection.transaction():
                await connection.executemany(INSERT, [["lost"], ["lost"]])
                await connection.fetch(statement)
        except asyncpg.InsufficientPrivilegeError as error:
            print(error.sqlstate)
    await connection.execute(INSERT, "kept")
    await connection.copy_records_to_table("todos", records=[["kept"]], columns=["title"])
    await connection.close()


asyncio.run(main())
