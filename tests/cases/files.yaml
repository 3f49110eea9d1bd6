# Common variants of delimited files.
- name: a title, semicolons, decimal commas and a currency sign
  files: {in.csv: "Kontoauszug;\n\nTag;x\n01.02.2024;-10,22 €\n02.02.2024;2.500,00 €\n"}
  rules: [{detector: range, max: 1200, action: cap}]
  audit: [{row: 2, value: 2500}]
  output: "Kontoauszug;\n\nTag;x\n01.02.2024;-10,22 €\n02.02.2024;1.200,00 €\n"
- name: a sep line and a trailing separator
  files: {in.csv: "sep=|\nid|x\na|5|\nb|700|\n"}
  rules: [{detector: range, max: 100, action: drop}]
  output: "sep=|\nid|x\na|5|\n"
- name: a repeated header is preserved and not counted as a row
  files: {in.csv: "id,x\na,5\nid,x\nb,700\n\ufeffid,x\nc,6\n"}
  rules: [{detector: range, max: 100, action: drop}]
  flagged: [2]
  output: "id,x\na,5\nid,x\n\ufeffid,x\nc,6\n"
- name: short records have missing trailing cells
  files: {in.csv: "id,x,note\na\nb,700\nc,6,fine\n"}
  rules: [{detector: range, max: 100}]
  flagged: [2]
  identical: true
- name: only the last record is short
  files: {in.csv: "id,x,note\na,5,fine\nb,7"}
  rules: [{detector: range, max: 100}]
  exit: 2
  error: [line 3, cut off]
- name: an unclosed quote
  files: {in.csv: "id,x\na,5\n\"b,7\nc,8\n"}
  rules: [{detector: range, max: 100}]
  exit: 2
  error: [line 3, never closed]
- name: a labeled totals row
  files: {in.csv: "id;x\na;1.000,50\nb;2,25\nGesamt;1.002,75\n\n"}
  rules: [{detector: range, max: 100}]
  exit: 2
  error: [line 4, footer_rows]
- name: an unlabeled totals row
  files: {in.csv: "y,x\n1,10\n2,20\n4,30\n7,60\n"}
  rules: [{detector: range, max: 100}]
  exit: 2
  error: [line 5, footer_rows]
- name: a coincidental sum in one column
  files: {in.csv: "y,x\n1,10\n2,20\n4,30\n8,60\n"}
  rules: [{detector: range, max: 50}]
  flagged: [4]
- name: footer_rows 0 marks the last row as data
  files: {in.csv: "x\n10\n20\n30\n60\n"}
  extra: {input: {path: in.csv, footer_rows: 0}}
  rules: [{detector: range, max: 50}]
  flagged: [4]
- name: a footer is copied and not tested
  files: {in.csv: "id,x\na,5\nb,700\nTotal,705\n\n\"Printed\ntoday\"\n"}
  extra: {input: {path: in.csv, footer_rows: 2}}
  rules: [{detector: range, max: 100, action: drop}]
  output: "id,x\na,5\nTotal,705\n\n\"Printed\ntoday\"\n"
- name: a footer longer than the file
  files: {in.csv: "id,x\na,5\n"}
  extra: {input: {path: in.csv, footer_rows: 3}}
  rules: [{detector: range, max: 100}]
  exit: 2
  error: [footer_rows]
- name: a file without a header
  files: {in.csv: "a,5\nb,700\n"}
  extra: {input: {path: in.csv, columns: [id, x]}}
  rules: [{detector: range, max: 100, action: drop}]
  output: "a,5\n"
- name: a spec that references no column
  files: {in.csv: "id,x\na,5\nb,700\n"}
  spec: "rules: []\n"
  identical: true
- name: an edit accepts a column without cells
  files: {in.csv: "id,x\na,\n"}
  rules: [{detector: missing, action: impute, with: 2.5}]
  output: "id,x\na,2.5\n"
