// postgres-meta, which runs the SQL of Studio's editor. It connects by the PG* variables.
import assert from "node:assert/strict";
import { PostgresMeta } from "@supabase/postgres-meta";

const meta = new PostgresMeta({ max: 1 });
const insert = (title) => `insert into todos (title) values ('${title}');`;

const { error } = await meta.query(
  `begin;\n${insert("lost")}\ndrop table realtime.subscription;\ncommit;`,
);
console.log(error.code);
assert.match(error.formattedError, /LINE 3: drop table realtime.subscription;\n {19}\^/);
assert.match(error.formattedError, /DETAIL: +realtime-guard/);
await meta.query("rollback");

const table = await meta.tables.retrieve({ schema: "realtime", name: "subscription" });
console.log((await meta.tables.update(table.data.id, { name: "renamed" })).error.code);
await meta.query("rollback");

const policy = { schema: "realtime", table: "messages", name: "listen", definition: "true" };
assert.equal((await meta.policies.create(policy)).error, null);
await meta.query(insert("kept").repeat(2));
await meta.end();
