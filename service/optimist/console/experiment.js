import { call, pathOf } from "./api.js";
import { drawMeans, drawRegret, drawTraffic } from "./charts.js";
import { $, change, colourOf, count, element, fill, percent, REST, rewardFormat } from "./dom.js";

const CHARTED_ARMS = 8;

function figure(title, value, note) {
  const small = note && element("dd", { className: "muted small" }, note);
  return element("div", {}, element("dt", {}, title), element("dd", { className: "value" }, value), small);
}

function liftFigure({ lift }, format) {
  if (!lift) return figure("Lift", "–", "needs a holdout");
  const show = lift.relative ? (value) => change(value === null ? null : (value * lift.relative) / lift.mean) : format;
  return figure("Lift over the holdout", show(lift.mean), `${show(lift.low)} to ${show(lift.high)}`);
}

function figures(summary, report, format) {
  const total = (field) => Object.values(summary.arms).reduce((sum, arm) => sum + arm[field], 0);
  const outcomes = summary.config.reward.missing === "zero" ? summary.decisions : total("rewards");
  return [
    figure("Decisions", count(summary.decisions)),
    figure("Rewards", count(total("rewards"))),
    figure("Mean reward", format(outcomes ? total("reward_sum") / outcomes : null)),
    liftFigure(report, format),
  ];
}

function row({ name, colour, totals }, { config }, report, format) {
  const arm = config.arms.find(({ id }) => id === name);
  const pinned = config.pinned === name;
  const badge = (text, tone = "") => element("span", { className: `badge ${tone}` }, text);
  const button = (text, edit) => element("button", { value: JSON.stringify(edit), ariaLabel: `${text} ${name}` }, text);
  const number = (text, more = "") => element("td", { className: `number ${more}` }, text);
  const { mean = null, low = null, high = null } = report.arms[name] ?? {};
  return element(
    "tr",
    {},
    element(
      "td",
      {},
      element("span", { className: "dot", style: { background: colour } }),
      name,
      report.winner === name && badge("winner", "good"),
      pinned && badge("pinned", "warn"),
      arm?.paused && badge("paused"),
      !arm && config.arms.length && badge("dropped"),
    ),
    number(count(totals.decisions)),
    number(count(totals.rewards), "optional"),
    number(format(mean)),
    number(totals.decisions ? `${format(low)} to ${format(high)}` : "–", "optional"),
    element(
      "td",
      {},
      element(
        "div",
        { className: "buttons" },
        arm && !pinned && (arm.paused ? button("Resume", { resume: [name] }) : button("Pause", { pause: [name] })),
        arm && !arm.paused && (pinned ? button("Unpin", { pinned: null }) : button("Pin", { pinned: name })),
      ),
    ),
  );
}

export async function loadExperiment(name) {
  const [summary, report, trend] = await Promise.all(["", "/report", "/trend"].map((part) => call("GET", pathOf(name) + part)));
  return () => {
    const { config } = summary;
    const format = rewardFormat(config);
    const arms = Object.entries(summary.arms).map(([name, totals]) => ({ name, totals, colour: REST }));
    const busiest = arms.toSorted((a, b) => b.totals.decisions - a.totals.decisions).slice(0, CHARTED_ARMS);
    const charted = arms.filter((arm) => busiest.includes(arm));
    charted.forEach((arm, place) => (arm.colour = colourOf(place)));
    const example = { experiment: name, ...(config.policy.name === "linucb" && { context: { country: "DE" } }) };
    const started = trend.times.length > 0;

    $("name").textContent = name;
    $("settings").textContent = `${config.policy.name} · ${config.holdout ? percent(config.holdout) : "no"} holdout`;
    Object.assign($("verdict"), { textContent: report.verdict, className: report.winner === null ? "notice" : "notice good", hidden: !started });
    $("assumptions").textContent = started && report.assumptions.length ? `The report assumes: ${report.assumptions.join(" ")}` : "";
    const header = sessionStorage.getItem("key") ? ' -H "X-API-Key: $OPTIMIST_APP_KEY"' : "";
    $("snippet").textContent = `curl ${location.origin}/choose${header} -d '${JSON.stringify(example)}'`;
    $("waiting").hidden = started;
    $("charts").hidden = $("figures").hidden = !started;
    fill($("findings"), report.health.map(({ message }) => element("p", { className: "notice warn" }, message)));
    fill($("figures"), figures(summary, report, format));
    fill($("arms"), arms.map((arm) => row(arm, summary, report, format)));
    if (started) {
      drawTraffic(trend, charted);
      drawMeans(report, charted, format);
      drawRegret(trend);
    }
  };
}
