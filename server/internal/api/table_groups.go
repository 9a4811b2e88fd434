package api

func groupDeclarations() []declaration { return nil }
