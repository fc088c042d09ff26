import { $, decimal, percent, REST } from "./dom.js";

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: css("--muted"), borderColor: css("--line") });
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.plugins.legend.display = false;

const short = (name) => (name.length > 22 ? `${name.slice(0, 21)}…` : name);

function draw(id, type, data, options) {
  const chart = Chart.getChart(id) ?? new Chart($(id), { type });
  Object.assign(chart, { data, options });
  chart.update();
}

function overTime(times, y, valueFormat, legend) {
  const span = times.at(-1) - times[0];
  const style = span > 3 * 86400 ? { month: "short", day: "numeric" } : { timeStyle: span > 1800 ? "short" : "medium" };
  const clock = (seconds) => new Date(seconds * 1000).toLocaleString(undefined, style);
  return {
    elements: { point: { radius: times.length > 1 ? 0 : 4 }, line: { borderWidth: 2 } },
    interaction: { mode: "index", intersect: false },
    scales: {
      x: { type: "linear", bounds: "data", grid: { display: false }, ticks: { callback: clock, count: innerWidth < 700 ? 3 : 4, maxRotation: 0 } },
      y: { min: 0, border: { display: false }, ...y, ticks: { callback: valueFormat, maxTicksLimit: 6 } },
    },
    plugins: {
      legend: { display: legend, position: "bottom", onClick: null, labels: { boxWidth: 10, boxHeight: 10 } },
      tooltip: {
        callbacks: {
          title: ([item]) => new Date(item.parsed.x * 1000).toLocaleString(),
          label: (item) => ` ${item.dataset.label}: ${valueFormat(item.parsed.y)}`,
        },
      },
    },
  };
}

// `arms` are those that get a colour of their own, as {name, colour}.
export function drawTraffic({ times, decisions }, arms) {
  const sum = (names) => times.map((_, n) => names.reduce((total, name) => total + (decisions[name]?.[n] ?? 0), 0));
  const totals = sum(Object.keys(decisions));
  const others = Object.keys(decisions).filter((name) => !arms.some((arm) => arm.name === name));
  const bands = arms.map(({ name, colour }) => [short(name), colour, sum([name])]);
  if (others.length) bands.push([`${others.length} others`, REST, sum(others)]);
  const datasets = bands.map(([label, colour, counts]) => ({
    label,
    data: times.map((x, n) => ({ x, y: counts[n] / totals[n] })),
    backgroundColor: `${colour}d9`,
    borderWidth: 0,
    fill: "stack",
  }));
  draw("traffic", "line", { datasets }, overTime(times, { stacked: true, max: 1 }, percent, true));
}

export function drawRegret({ times, regret }) {
  const data = times.map((x, n) => ({ x, y: regret[n] }));
  const line = { label: "Regret", data, borderColor: css("--accent"), backgroundColor: `${css("--accent")}22`, fill: true };
  draw("regret", "line", { datasets: [line] }, overTime(times, {}, decimal, false));
}

export function drawMeans(report, arms, format) {
  const rows = arms.map(({ name }) => report.arms[name] ?? { mean: null, low: null, high: null });
  const known = rows.flatMap(({ low, mean, high }) => [low, mean, high]).filter((value) => value !== null);
  const ranges = rows.map(({ low, high }) => [low ?? Math.min(...known), high ?? 2 * Math.max(...known)]);
  const datasets = [
    { type: "line", indexAxis: "y", showLine: false, data: rows.map((row) => row.mean), pointRadius: 6, backgroundColor: arms.map((arm) => arm.colour), borderColor: css("--card") },
    { data: ranges, backgroundColor: arms.map((arm) => `${arm.colour}55`), barThickness: 10, borderRadius: 5, borderSkipped: false },
  ];
  const label = ({ dataIndex: n }) => ` ${format(rows[n].mean)} (${format(rows[n].low)} to ${format(rows[n].high)})`;
  draw("means", "bar", { labels: arms.map((arm) => short(arm.name)), datasets }, {
    indexAxis: "y",
    interaction: { mode: "index", axis: "y", intersect: false },
    scales: { x: { beginAtZero: false, grace: "5%", ticks: { callback: format, maxTicksLimit: 6 } }, y: { grid: { display: false } } },
    plugins: { tooltip: { filter: (item) => item.datasetIndex === 0, callbacks: { label } } },
  });
}
