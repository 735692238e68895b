// node-postgres. It connects by the PG* variables.
import pg from "pg";

const client = new pg.Client();
const insert = (title) =>
  client.query({ name: "insert", text: "insert into todos (title) values ($1)", values: [title] });

await client.connect();
for (const [text, values] of [
  ["drop table realtime.subscription"],
  ["delete from realtime.subscription where id = $1", [1]],
]) {
  await client.query("begin");
  await insert("lost");
  await client.query(text, values).catch((error) => console.log(error.code));
  await client.query("commit");
  await insert("kept");
}
await client.end();
