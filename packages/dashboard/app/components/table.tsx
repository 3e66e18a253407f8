import type { ComponentChildren } from 'preact';

export interface Column<Row> {
  name: string;
  /** `fill` takes the room that is left, `right` is for numbers, and `optional` is left out where room is short. */
  class?: string;
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string;
}

export const Table = <Row,>({ label, columns, rows, keyOf }: TableProps<Row>) => (
  <table class="grid" aria-label={label}>
    <thead>
      <tr>
        {columns.map((column) => (
          <th key={column.name} class={column.class}>
            {column.name}
          </th>
        ))}
      </tr>
    </thead>
    <tbody>
      {rows.map((row) => (
        <tr key={keyOf(row)}>
          {columns.map((column) => (
            <td key={column.name} class={column.class}>
              {column.cell(row)}
            </td>
          ))}
        </tr>
      ))}
    </tbody>
  </table>
);
