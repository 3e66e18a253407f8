import { useState } from 'preact/hooks';
import { clockTime } from '../data/format.ts';

interface Series {
  name: string;
  /** The class that colours it. */
  tone: string;
  values: (number | undefined)[];
}

interface ChartProps {
  title: string;
  /** Bars are stacked. */
  kind: 'bars' | 'lines';
  times: number[];
  series: Series[];
  format(value: number): string;
  formatTime?(at: number): string;
}

/** A round number that is at least this, and whose half is whole. */
function axisMax(value: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return ([2, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10) * magnitude;
}

const sumAt = (series: Series[], index: number): number =>
  series.reduce((sum, { values }) => sum + (values[index] ?? 0), 0);

const barsOf = ({ values }: Series, below: Series[]): string =>
  values
    .map((value, index) => (value ? `M${index + 0.12} ${-sumAt(below, index)}v${-value}h.76v${value}z` : ''))
    .join('');

/** A gap breaks the line. Unless they are joined, its points are dots. */
const lineOf = ({ values }: Series, joined: boolean): string =>
  values
    .map((value, index) =>
      value === undefined ? '' : `${joined && values[index - 1] !== undefined ? 'L' : 'M'}${index + 0.5} ${-value}h0`,
    )
    .join('');

export function Chart({ title, kind, times, series, format, formatTime = clockTime }: ChartProps) {
  const [hovered, setHovered] = useState<number>();
  const heights =
    kind === 'bars' ? times.map((_, index) => sumAt(series, index)) : series.flatMap(({ values }) => values);
  const peak = Math.max(...heights.map((height) => height ?? 0));
  const top = axisMax(peak);
  const point = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    setHovered(Math.min(times.length - 1, Math.max(0, Math.floor(((clientX - left) / width) * times.length))));
  };

  return (
    <figure class="card chart">
      <figcaption>
        <h2>{title}</h2>
        {hovered !== undefined && <span>{formatTime(times[hovered] ?? 0)}</span>}
        {series.map(({ name, tone, values }) => {
          const value = hovered === undefined ? undefined : values[hovered];
          return (
            <span key={name} class={`key ${tone}`}>
              {name} {value !== undefined && <b>{format(value)}</b>}
            </span>
          );
        })}
      </figcaption>
      <div class="y-axis" aria-hidden>
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{value && format(value)}</span>
        ))}
      </div>
      <svg
        role="img"
        aria-label={`${title}: at most ${format(peak)}`}
        viewBox={`0 ${-top} ${times.length} ${top}`}
        preserveAspectRatio="none"
        onPointerMove={point}
        onPointerLeave={() => setHovered(undefined)}
      >
        <path class="rules" d={[0, top / 2, top].map((value) => `M0 ${-value}h${times.length}`).join('')} />
        {hovered !== undefined && <rect class="pointed" x={hovered} y={-top} width={1} height={top} />}
        {series.map((one, index) => (
          <g key={one.name} class={one.tone}>
            <path class={kind} d={kind === 'bars' ? barsOf(one, series.slice(0, index)) : lineOf(one, true)} />
            {kind === 'lines' && <path class="dots" d={lineOf(one, false)} />}
          </g>
        ))}
      </svg>
      <div class="x-axis" aria-hidden>
        {[times[0], times[times.length >> 1], times.at(-1)].map((at) => (
          <span key={at}>{formatTime(at ?? 0)}</span>
        ))}
      </div>
    </figure>
  );
}
