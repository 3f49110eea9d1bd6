# Duplicates, text and categories. Expected values follow from the rule definitions in docs/text.md.
- name: duplicate compares trimmed and normalized text, and names the retained row
  files: {in.csv: "a,b\n1,caf\u00e9\n01,caf\u00e9\n1, cafe\u0301 \n1,CAF\u00c9\n"}
  rules: [{columns: all, detector: duplicate, action: drop}]
  audit: [{row: 3, note: duplicate of row 1}]
  flagged: [3]
- name: duplicate distinguishes cell boundaries and missing cells
  files: {in.csv: "a,b\nab,c\na,bc\nx,\n,x\nx,\n"}
  rules: [{columns: all, detector: duplicate}]
  flagged: [5]
- name: duplicate treats a no-break space as a space
  files: {in.csv: "a,b\nNew York,1\nNew\u00a0York,1\nYork,1\n"}
  rules: [{columns: all, detector: duplicate}]
  flagged: [2]
- name: duplicate with keep none flags every copy
  x: a b a c a
  rules: [{columns: [x], detector: duplicate, keep: none}]
  audit: [{row: 1, note: one of 3 equal rows}]
  flagged: [1, 3, 5]
- name: duplicate with keep last breaks order_by ties by file order
  files: {in.csv: "k,t\na,2\na,10\na,10\na,1\n"}
  rules: [{columns: [k], detector: duplicate, keep: last, order_by: t}]
  audit: [{row: 1, note: duplicate of row 3}]
  flagged: [1, 2, 4]
- name: duplicate respects except, where and earlier edits
  files: {in.csv: "id,x\n1,a  b\n2,a b\n3,a b\n4,c\n"}
  rules:
  - {detector: whitespace, action: repair}
  - {columns: all, except: id, detector: duplicate, where: id <> 2, action: drop}
  output: "id,x\n1,a b\n2,a b\n4,c\n"
- name: duplicate spans files
  files: {parts/a.csv: "x\n1\n2\n", parts/b.csv: "x\n3\n2\n"}
  extra: {input: parts/}
  rules: [{columns: all, detector: duplicate, action: drop}]
  audit: [{row: 2, file: b.csv, note: duplicate of row 2 of a.csv}]
  cleaned: {x: 1 2 3}
- name: columns all rejects a batch whose columns differ from the lock
  x: a b
  files: {new.csv: "id,x,y\n1,a,1\n1,a,2\n"}
  rules: [{columns: all, detector: duplicate, action: drop}]
  commands: [[fit, spec.yaml], [spec.yaml, --lock, spec.lock.json, --input, new.csv]]
  exit: 2
  error: ['columns: all', '"y"']
- name: allowed_values names the nearest allowed value
  x: green yelow GREEN purple _
  rules: [{detector: allowed_values, values: [green, yellow]}]
  audit:
  - {row: 2, note: the nearest allowed value is "yellow"}
  - {row: 3, note: the nearest allowed value is "green"}
  - {row: 4, note: ''}
  flagged: [2, 3, 4]
- name: allowed_values matches whole floats and keeps leading zeros
  x: 1.0 2 02 3
  rules: [{detector: allowed_values, values: [1, 2]}]
  flagged: [3, 4]
- name: allowed_values names a missing reference column
  x: a
  files: {codes.csv: "code,name\na,b\n"}
  rules: [{detector: allowed_values, values_from: {path: codes.csv, column: cod}}]
  exit: 2
  error: [codes.csv, cod]
- name: output may not replace a reference table
  x: a
  files: {out.csv: "code\na\n"}
  rules: [{detector: allowed_values, values_from: {path: out.csv, column: code}}]
  exit: 2
  error: [reference table]
  absent: [out.audit.csv]
- name: pattern anchors alternatives and sees surrounding whitespace
  files: {in.csv: "id,x\n1,ab\n2,abc\n3,cd \n4,cd\n5,\n"}
  rules: [{detector: pattern, regex: 'ab|cd'}]
  flagged: [2, 3]
- name: pattern rejects look-around
  x: a
  rules: [{detector: pattern, regex: '(?=a)a'}]
  exit: 2
  error: [look-around]
- name: pattern and range read one column as text and as numbers
  x: 007 7 900
  rules: [{detector: pattern, regex: '\d{3}', action: set_null}, {detector: range, max: 100, action: cap}]
  cleaned: {x: 007 _ 100}
- name: whitespace collapses spaces and keeps line breaks
  files: {in.csv: "id,x\n1,a\u00a0b\n2,\"a\n\nb\"\n3, a\n4,\"a,  \"\"b\"\"\"\n5,  \n"}
  rules: [{detector: whitespace, action: repair}]
  flagged: [1, 3, 4]
  output: "id,x\n1,a b\n2,\"a\n\nb\"\n3,a\n4,\"a, \"\"b\"\"\"\n5,  \n"
- name: whitespace ignores padding after every separator
  files: {in.csv: "id, x\n1, a\n2,  b\n3, c \n"}
  rules: [{detector: whitespace, action: repair}]
  flagged: [2, 3]
  output: "id, x\n1, a\n2, b\n3, c\n"
- name: whitespace repair keeps a number for later rules
  files: {in.csv: "id;x\n1;1,5 \n2;900,5 \n"}
  rules: [{detector: whitespace, action: repair}, {detector: range, max: 10, action: cap}]
  output: "id;x\n1;1,5\n2;10,0\n"
- name: a comparison with TRIM is rejected
  x: a
  rules: [{detector: condition, when: x <> TRIM(x)}]
  exit: 2
  error: [whitespace]
- name: not_date with replace corrects an impossible date in the column format
  x: 25/01/2024 30/02/2024 31/04/2024
  rules: [{detector: not_date, action: replace, mapping: {30/02/2024: '2024-02-29'}}]
  audit: [{row: 2, action: replace}, {row: 3, action: keep}]
  cleaned: {x: 25/01/2024 29/02/2024 31/04/2024}
- name: not_date rejects a column without any date
  x: word*12
  rules: [{detector: not_date, action: set_null}]
  exit: 2
  error: [date_format]
- name: today includes the whole as-of day, also in SQL
  x: 2024-06-01T23:00 2024-06-02T00:00 2024-05-31T12:00
  rules: [{detector: range, max: today}, {detector: condition, when: x < CURRENT_DATE}]
  commands: [[spec.yaml, --as-of, '2024-06-01']]
  flagged: [2, 3]
  summary: {as_of: '2024-06-01'}
- name: as-of decides whether an exception has expired
  x: 900
  extra: {key: id, exceptions: [{key: 1, reason: Real., until: '2020-01-31'}]}
  rules: [{detector: range, max: 10, action: cap}]
  commands: [[spec.yaml, --as-of, '2020-01-31']]
  identical: true
- name: rare applies min_frequency within each group
  files: {in.csv: "g,x\na,p\na,p\na,p\na,q\nb,q\nb,q\nb,q\nb,p\n"}
  rules: [{detector: rare, min_frequency: 30%, group_by: g, min_group_size: 4}]
  flagged: [4, 8]
- name: category_variant repairs accents and punctuation
  x: São_Paulo*20 sao-paulo Sao.Paulo U.S.A.*9 USA
  rules: [{detector: category_variant, action: repair}]
  cleaned: {x: São_Paulo*22 U.S.A.*10}
- name: category_variant never merges symbols, signs or numbers
  x: C*50 C++ A*50 A- 15*50 1.5 -15 Plan-A*50 Plan-B
  rules: [{detector: category_variant, action: repair}]
  identical: true
- name: category_variant never flags numeric codes or other separators in a number
  x: 22468*300 22486 72816*300 72814 1.5*300 1-5 1/5 5*300 (5) A7*300
  rules: [{detector: category_variant}]
  flagged: []
- name: category_variant repairs the dash of a range
  x: 18-24*50 18–24
  rules: [{detector: category_variant, action: repair}]
  cleaned: {x: 18-24*51}
- name: category_variant does not remove a negating prefix
  x: symptomatic*300 asymptomatic
  rules: [{detector: category_variant, action: repair}]
  identical: true
- name: category_variant keeps a typo that two values could explain
  x: Christina*50 Christine*50 Christino
  rules: [{detector: category_variant, action: repair}]
  identical: true
- name: category_variant under a lock repairs a typo that the fit never saw
  x: Portugal*40 Spain*40
  files: {new.csv: "id,x\n1,Protugal\n2,Andorra\n"}
  rules: [{detector: category_variant, action: repair}]
  commands: [[fit, spec.yaml], [spec.yaml, --lock, spec.lock.json, --input, new.csv]]
  cleaned: {x: Portugal Andorra}
- name: replace maps numbers by value and invalid cells by text
  x: 1.50 ten 999.00
  rules:
  - {detector: not_numeric, action: replace, mapping: {ten: 10}}
  - {detector: range, max: 100, action: replace, mapping: {999: 9.99}}
  cleaned: {x: ['1.50', '10.00', '9.99']}
- name: replace keeps a cell whose expression is missing
  files: {in.csv: "x,y\n900,5\n900,\n"}
  rules: [{detector: range, max: 100, action: replace, expression: y * 2}]
  audit: [{action: replace, new_value: 10}, {action: keep}]
  output: "x,y\n10,5\n900,\n"
- name: replace rejects text for a numeric column
  x: 1 999
  rules: [{detector: range, max: 100, action: replace, mapping: {999: unknown}}]
  exit: 2
  error: [unknown, numbers]
- name: impute writes a quoted text constant
  x: web _ web
  rules: [{detector: missing, action: impute, with: 'none, "yet"'}]
  output: "id,x\n1,web\n2,\"none, \"\"yet\"\"\"\n3,web\n"
- name: impute with mode breaks ties alphabetically and ignores flagged values
  x: n.a.*3 web shop
  rules: [{detector: sentinel, values: [n.a.], action: impute, with: mode}]
  cleaned: {x: shop*3 web shop}
- name: impute with mode works on numbers
  x: 2 2 7 _
  rules: [{detector: missing, action: impute, with: mode}]
  cleaned: {x: 2 2 7 2}
- name: impute rejects a text constant for a numeric column
  x: 1 _ 3
  rules: [{detector: missing, action: impute, with: medain}]
  exit: 2
  error: [medain]
- name: category_variant repairs a transposition that recurs in a large column
  x: west*3000 south*3000 wset*5 ewst*4
  rules: [{detector: category_variant, action: repair}]
  cleaned: {x: west*3000 south*3000 west*9}
- name: impute writes a numeric constant to a text column as given
  files: {in.csv: "id,x\n1,01234\n2,\n"}
  rules: [{detector: missing, action: impute, with: '00000'}]
  output: "id,x\n1,01234\n2,00000\n"
- name: impute writes a date constant in the column's format
  files: {in.csv: "id,x\n1,31/01/2024\n2,\n"}
  rules: [{detector: missing, action: impute, with: '2024-02-20'}]
  output: "id,x\n1,31/01/2024\n2,20/02/2024\n"
- name: impute writes text to a column without values
  files: {in.csv: "id,x\n1,\n"}
  rules: [{detector: missing, action: impute, with: none yet}]
  output: "id,x\n1,none yet\n"
  audit: [{row: 1, new_value: none yet}]
- name: impute rejects a statistic in the wrong letter case
  x: a _ a
  rules: [{detector: missing, action: impute, with: Mode}]
  exit: 2
  error: ['did you mean mode?']
- name: impute after a text detector names the strategies for text
  x: a b a
  rules: [{detector: whitespace, action: impute}]
  exit: 2
  error: ['use with: mode']
- name: impute with mode rejects an integer whose digits a float loses
  files: {in.csv: "id,x\n1,1234567890123456789\n2,\n"}
  rules: [{detector: missing, action: impute, with: mode}]
  exit: 2
  error: [more digits, input.types]
- name: forward_fill fills text within each ordered group
  files: {in.csv: "g,t,x\na,3,\nb,1,\na,2,late\na,1,early\n"}
  rules: [{detector: missing, action: impute, with: forward_fill, order_by: t, group_by: g}]
  output: "g,t,x\na,3,late\nb,1,\na,2,late\na,1,early\n"
- name: forward_fill fills dates
  files: {in.csv: "id,x\n1,31/01/2024\n2,\n"}
  rules: [{detector: missing, action: impute, with: forward_fill}]
  output: "id,x\n1,31/01/2024\n2,31/01/2024\n"
- name: mapping keeps the digits of long integers and codes
  files: {in.csv: "id,x\n1,1234567890123456789\n2,1234567890123456788\n3,99999\n"}
  rules:
  - {detector: range, max: 5, action: replace,
     mapping: {'1234567890123456789': '1234567890123456781', '99999': '00000'}}
  output: "id,x\n1,1234567890123456781\n2,1234567890123456788\n3,00000\n"
- name: mapping to null empties the cell, with its leading space
  files: {in.csv: "id,x\n1,a\n2, b\n3,c\n"}
  rules: [{detector: allowed_values, values: [a], action: replace, mapping: {b: null}}]
  output: "id,x\n1,a\n2,\n3,c\n"
- name: expression rejects an integer whose digits a float loses
  files: {in.csv: "x,y\n1,2\n,1234567890123456789\n"}
  rules: [{detector: missing, action: replace, expression: y}]
  exit: 2
  error: [more digits, input.types]
- name: expression copies a long integer between text columns
  files: {in.csv: "x,y\n1,2\n,1234567890123456789\n"}
  extra: {input: {path: in.csv, types: {x: text, y: text}}}
  rules: [{detector: missing, action: replace, expression: y}]
  output: "x,y\n1,2\n1234567890123456789,1234567890123456789\n"
