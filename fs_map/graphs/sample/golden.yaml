Nodes:
	Modified: [21, 36]
	Removed: [5, 9]
	Added:
		15: 40
		26: 41
Edges:
	Modified:
		28: 8
	Added:
		28: 8
		19: 10
		15: 40
		26: 41
	Removed:
		28: 8
		4: 5
		5: 23
		16: 9
		9: 38
		5: 8
		9: 34
