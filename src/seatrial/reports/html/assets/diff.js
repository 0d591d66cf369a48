// A word diff by longest common subsequence.
const MOST_DIFF_CELLS = 6e6;
const WORDS = /\s+|[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}\p{M}_]+|[^]/gu;

// For each side, its words and which of them the other side lacks.
function diffWords(before, after) {
  const [a, b] = [before, after].map((text) => text.match(WORDS) ?? []);
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const onlyA = new Uint8Array(a.length).fill(1, start, endA);
  const onlyB = new Uint8Array(b.length).fill(1, start, endB);

  const [rows, width] = [endA - start, endB - start + 1];
  if (rows * width <= MOST_DIFF_CELLS) {
    const common = new Uint16Array((rows + 1) * width);
    const at = (i, j) => (i - start) * width + j - start;
    for (let i = endA - 1; i >= start; i--) {
      for (let j = endB - 1; j >= start; j--) {
        const here = at(i, j);
        common[here] = a[i] === b[j] ? common[here + width + 1] + 1 : Math.max(common[here + width], common[here + 1]);
      }
    }
    for (let i = start, j = start; i < endA && j < endB; ) {
      if (a[i] === b[j]) onlyA[i++] = onlyB[j++] = 0;
      else if (common[at(i + 1, j)] >= common[at(i, j + 1)]) i++;
      else j++;
    }
  }
  return [[a, onlyA], [b, onlyB]];
}

function marked([words, only], mark) {
  const spans = [];
  words.forEach((word, at) => {
    // A space between two changed words belongs to the change.
    const changed = Boolean(only[at] || (!word.trim() && only[at - 1] && only[at + 1]));
    if (spans.at(-1)?.changed === changed) spans.at(-1).text += word;
    else spans.push({ changed, text: word });
  });
  return spans.map(({ changed, text }) => (changed ? el(mark, text) : text));
}
