export interface EgressTables {
  /** One row, with the id 1, in PEM. Sandboxes trust it, and every replica's proxy signs with it. */
  certificate_authority: { id: number; certificate: string; private_key: string };
}

export const egressTables = [
  `create table certificate_authority (id integer primary key, certificate text not null, private_key text not null)`,
];
