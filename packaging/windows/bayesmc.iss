; Inno Setup 6.3 or later. build.py passes /DVersion.
[Setup]
AppName=BayesMC
AppVersion={#Version}
DefaultDirName={autopf}\BayesMC
DisableProgramGroupPage=yes
PrivilegesRequired=lowest
PrivilegesRequiredOverridesAllowed=dialog
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
ChangesAssociations=yes
SourceDir=..\..
SetupIconFile=build\made\bayesmc.ico
UninstallDisplayIcon={app}\bayesmc-window.exe
OutputDir=dist
OutputBaseFilename=BayesMC-{#Version}-setup

[InstallDelete]
Type: filesandordirs; Name: "{app}\_internal"

[Files]
Source: "dist\bayesmc\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\BayesMC"; Filename: "{app}\bayesmc-window.exe"

[Registry]
Root: HKA; Subkey: "Software\Classes\.bmc"; ValueType: string; ValueData: "BayesMC.Project"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\BayesMC.Project"; ValueType: string; ValueData: "BayesMC project"; Flags: uninsdeletekey
Root: HKA; Subkey: "Software\Classes\BayesMC.Project\DefaultIcon"; ValueType: string; ValueData: "{app}\bayesmc-window.exe,0"
Root: HKA; Subkey: "Software\Classes\BayesMC.Project\shell\open\command"; ValueType: string; ValueData: """{app}\bayesmc-window.exe"" ""%1"""

[Run]
Filename: "{app}\bayesmc-window.exe"; Description: "Open BayesMC"; Flags: nowait postinstall skipifsilent
