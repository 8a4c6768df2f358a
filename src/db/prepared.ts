import type { Compilable, CompiledQuery } from "kysely";
import type { Database } from "./database.ts";

export type Prepared<Values, Row> = (db: Database, values: Values) => Promise<Row[]>;

/**
 * For the queries of every turn, which take Kysely longer to build than the database to run. `build` is called once,
 * with a stand-in for each value, so it may put values in the query but never look at them. Undefined is sent as null, which
 * takes no default and equals nothing.
 */
export function prepared<Values extends object, Row>(
  build: (db: Database, values: Values) => Compilable<Row>,
): Prepared<Values, Row> {
  const compiled = new Map<string, CompiledQuery<Row>>();
  return async (db, values) => {
    const keys = Object.keys(values);
    const shape = `${db.introspection.constructor.name} ${keys.join()}`;
    let query = compiled.get(shape);
    if (!query) {
      // Kysely passes any value on to the parameters, whatever its type.
      const standIns = Object.fromEntries(keys.map((key) => [key, Symbol(key)])) as Values;
      compiled.set(shape, (query = build(db, standIns).compile()));
    }
    const parameters = query.parameters.map((given) =>
      typeof given === "symbol" ? (Reflect.get(values, given.description ?? "") ?? null) : given,
    );
    return (await db.executeQuery<Row>({ ...query, parameters })).rows;
  };
}
