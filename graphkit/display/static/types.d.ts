// The JSON that the kernel and the scripts exchange. These names are global, for JSDoc alone.

// The diagram: from Explorer.scene, ComparisonExplorer.scene, describe and search

type Id = string;
type Named = { name: string; label: string };
type Point = { x: number; y: number };
type Size = { width: number; height: number };
type Side = "before" | "after" | "overlay";

interface Scene extends Size {
  mode?: undefined;
  markup: string;
  stage: string;
  /** Whether the kernel lays it out for the canvas's size, which the action "room" tells it. */
  takes_room: boolean;
  crumbs: { id: Id; title: string; entered: boolean }[];
  legend: [label: string, color: string][];
  colorings: Named[];
  notes: string[];
  far: [from: Id, to: Id][];
  selected: Id | null;
  selected_item: Id | null;
  centre: { id: Id | null; request: number } | null;
  view: { hide_shapes: boolean; color_by: string; focus: Id | null; trace: Id | null };
}
type PairScene = { mode: "side" | "overlay"; twins?: Record<Id, Id> } & { [side in Side]?: Scene };
type AnyScene = Scene | PairScene;
type Action = {
  type: string;
  id?: Id | null;
  value?: string | boolean;
  direction?: "up" | "down";
  side?: Side;
  size?: string;
} & Partial<Size>;
type OnAction = (action: Action) => void;

type DetailsHeader = { id: Id; kind: "node" | "value" | "group"; title: string; subtitle: string; name: string };
type Details = DetailsHeader & { unfolded: boolean; sections: Section[] };
type Prose = { title: string; rows?: Row[]; text?: string; alert?: string; histogram?: Bins; collapsed?: boolean };
type Numbers = { about?: string; faults?: string; figures?: string[][]; tensor?: { item: Id; eager: boolean } };
type Sizes = { remark?: string; sizes?: (Row & { origin: string; number: string })[]; editable?: boolean };
type Section = Prose & Numbers & Sizes;
type Row = { label: string; text: string; note?: string; link?: Id; tone?: Severity };
type Bins = { counts: number[]; low: string; high: string };
/** `numbers` are float32 in base64, of `size` rows, columns and channels; each pixel stands for `blocks` elements. */
type Pixels = { size: number[]; blocks: number[]; numbers: string; range: number[] };
type Span = { axis: number; start: number; step: number };
type Slice = {
  index: string[];
  shape: number[];
  cells?: string[][];
  left_out?: number;
  spans?: Span[];
  picture?: Pixels;
};
type Sliced = { slice: Slice; histogram?: Bins | null; visit?: number; visits?: number };
type AskTensor = (args: Args<"tensor">) => Promise<Answer<"tensor">>;
type Hits = { total: number; hits: { id: Id; title: string; detail: string }[] };

type ViewerState = { scene: AnyScene; details?: Details | null };
type FrozenDetails = Omit<Details, "sections"> & { sections: (Section | string)[] };
type Frozen = { scene: AnyScene; pages: ByKey<Scene>; details: ByKey<FrozenDetails>; documentation: ByKey<Section> };
type ByKey<T> = Record<string, T>;

// The workbench: from its panels, tabs and paging

/** Until a model is open, `model` is null and there is nothing else but `examples`. */
interface Summary {
  revision: number;
  state: number;
  examples: ByKey<string>;
  model: { name: string; facts: string[]; foreign: string | false; untyped: number; graphs: number; graph: number };
  opening: number;
  findings: { counts: Record<Severity, number>; kinds: FindingKind[]; trial: Trial | null };
  steps: Step[];
  position: number;
  comparing: boolean;
  preview: (Step & { errors: number }) | null;
  baseline: { choice: string; exists: boolean; label: string; after: string; other: string | null };
  verification: Verdict | null;
  running: { feeding: Feeding; cards: RunCard[]; outdated: boolean; overflows: boolean };
  tabs: Tab[];
  default_tab: string;
}
type Trial = { message: string; tone: string };
type Verdict = {
  status: string;
  warning: string;
  reason: string;
  caveats: string[];
  item: Id | null;
  has_values: boolean;
  pair: string;
};
type Feeding = {
  seed: number;
  sizes: [name: string, size: number | null, needs: string][];
  path: string;
  held: string;
  refusal: string;
};
type RunLine = Finding & { tone: string };
type RunCard = { title: string; lines: RunLine[]; inputs: string; other_inputs: boolean };
type Severity = "error" | "warning" | "note";
type Finding = { message: string; item: Id | null };
type Findings = { severity: Severity; count: number; findings: Finding[] };
type FindingKind = Findings & { code: string; fix: Repair | null; asks_for_types: boolean };
type Repair = { name: string; summary: string; safe: boolean };
type Pass = Repair & {
  own: boolean;
  fed: boolean;
  findings: number;
  options: { name: string; default: string | null }[];
};
type Step = { label: string; changes: string[]; more: number };
type Cause = { item: Id; value: string; type: string; reason: string };
type Explained = {
  answer: string;
  rank: number;
  axis: number | null;
  parts: { steps: Cause[]; count: number }[];
  omitted: number;
};

type TabKind = "tables" | "changes" | "inputs" | "numbers" | "verify" | "blame" | "code";
type Tab = Named & { kind: TabKind; tables: Named[]; empty: string; warnings: number };
type Paging = { start: number; query: string; sort: number | null; descending: boolean };
type Column = { title: string; kind: string };
type TableRow = { item: Id | null; cells: (string | number | null)[]; selected: boolean };
type PageRange = { start: number; size: number; matching: number; total: number };
type TablePage = PageRange & { caption: string; columns: Column[]; rows: TableRow[] };

type Port = { id: Id; name: string; rank: number };
type EditableNode = { name: string; attributes: { name: string; text: string }[] };
type Subject = { id: Id; node: EditableNode | null; inputs: Port[]; outputs: Port[] };
type Selected = { details: Details; subject: Subject | null };
/** The scene's SVG comes apart from it, in `_markups`. */
type Picture = { paired: boolean; subject: number; scene: AnyScene };
type WorkbenchState = { _summary: Summary; _picture: Picture | null; _markups: object; _selection: Selected | null };

// Messages

/** What the kernel answers, by name. A diagram answers the first three, the workbench all. */
interface Requests {
  act(_: { action: Action }): Outcome | null;
  search(_: { query: string }): Hits;
  tensor(_: { item: Id; index: string | null; visit: number | null }): Sliced;
  blame(_: {}): Outcome;
  table(_: Paging & { name: string; follow: boolean }): TablePage;
  overview(_: {}): Details;
  findings(_: { kind: number; start: number }): Finding[];
  passes(_: {}): Pass[];
  explain(_: { item: Id; axis: number | null }): Explained | null;
  code(_: {}): { code: string; whole: boolean };
  apply(_: { name: string | null; options: ByKey<string>; preview: boolean }): Outcome | null;
  to_float16(_: { keep: Id[]; preview: boolean }): Outcome | null;
  end_preview(_: { accept: boolean }): Outcome | null;
  lower(_: {}): Outcome;
  set_inputs(_: { types: Record<Id, string>; sizes: string }): Outcome;
  rename(_: { item: Id; name: string }): Outcome;
  set_attribute(_: { item: Id; name: string; text: string | null }): Outcome;
  expose(_: { items: Id[] }): Outcome;
  bypass(_: { item: Id }): Outcome;
  extract(_: { inputs: Id[]; outputs: Id[] }): Outcome;
  move(_: { by: number }): null;
  go_to(_: { position: number }): null;
  show_comparison(_: { shown: boolean }): null;
  baseline(_: { choice: string }): null;
  swap(_: {}): null;
  feed_seeded(_: { seed: number; sizes: ByKey<number> }): null;
  feed_from(_: { path?: string; ticket?: string }): null;
  run(_: {}): Outcome;
  profile(_: { optimize: boolean }): Outcome;
  verify(_: {}): null;
  error_plot(_: {}): string;
  stop(_: {}): null;
  pending(_: {}): string[];
  try_in_runtime(_: {}): null;
  open(_: { kind: string; source: string; compare: boolean; init_net: string }): Outcome;
  choose_graph(_: { index: number }): null;
  start_upload(_: {}): { ticket: string; chunk: number };
  upload(_: { ticket: string; name: string }): null;
  save(_: { path: string; replace: boolean; kind: string }): Outcome;
  start_download(_: { name: string; kind: string }): { ticket: string; files: { name: string; size: number }[] };
  download(_: { ticket: string; name: string; offset: number }): DataView<ArrayBuffer>;
  end_download(_: { ticket: string }): null;
}
type Args<K extends keyof Requests> = Parameters<Requests[K]>[0];
type Answer<K extends keyof Requests> = ReturnType<Requests[K]>;
/** `tab` is the drawer's tab to open; `exists` says that a file was not replaced, and `warning` which. */
type Outcome = {
  notice?: string;
  stepped?: boolean;
  ignored?: boolean;
  tab?: string;
  exists?: boolean;
  warning?: string;
};
type Failure = { message: string; trace?: string; interrupted?: boolean };
type Sent = { id: string; name: string; arguments: object; stoppable: boolean; seen?: number };
type Reply = { id: string; result?: unknown; error?: Failure; progress?: number };

/** As much of anywidget's model as the scripts use. */
interface WidgetModel<State = {}> {
  get<K extends keyof State>(name: K): State[K];
  get(name: "layout"): { model_id: string } | undefined;
  /** JupyterLab's and Notebook's know their document. */
  widget_manager?: { context?: { model?: { cells?: Iterable<any> } } };
  on(events: string, listener: (reply: Reply, buffers?: DataView[]) => void): void;
  send(request: Sent, callbacks: undefined, buffers: ArrayBuffer[]): void;
}
