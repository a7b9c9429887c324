// Numbers, dates and long texts as people read them.

const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const formatter = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (stamp) => format.format(new Date(stamp));
};

export const day = formatter({ day: "numeric", month: "short", year: "numeric" });
export const weekday = formatter({ weekday: "long", day: "numeric", month: "long", year: "numeric" });
export const clock = formatter({ hour: "2-digit", minute: "2-digit" });

export function ago(stamp) {
  const seconds = (new Date(stamp) - Date.now()) / 1000;
  if (Math.abs(seconds) > 30 * 86400) return day(stamp);
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.trunc(seconds / size), unit) : "just now";
}

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(share * 100)}%`;
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const clip = (text, length = 400) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const place = (ref) => (ref.start_line ? `${ref.path}:${ref.start_line}` : ref.path);
