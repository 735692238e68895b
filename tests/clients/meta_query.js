// Runs its argument through postgres-meta, which connects by the PG* variables. Like most of
// postgres-meta's routes, it shows only the message of an error.
import { PostgresMeta } from "@supabase/postgres-meta";

const meta = new PostgresMeta({ max: 1 });
const { error } = await meta.query(process.argv[2]);
await meta.end();
if (error) {
  console.error(error.message);
  process.exitCode = 1;
}
